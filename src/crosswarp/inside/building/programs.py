"""Reads strace's output, as it comes, into the programs that a build ran and the files that each opened.

A line looks like this. `-y` has put the real path after each file descriptor:

    41 1798913000.123456 openat(AT_FDCWD</ws/src>, "k.cu", O_RDONLY) = 3</ws/src/k.cu>

A *project file* is an input of the build. A *generated* file is one that the build wrote.
"""

from __future__ import annotations

import codecs
import os
import re
import sys
from collections.abc import Iterator

from crosswarp.inside.building import commands
from crosswarp.inside.building.headers import MacroUse, read_macro_use
from crosswarp.inside.building.settings import WORKSPACE

_STRING = rb'"([^"\\]*(?:\\.[^"\\]*)*)"'
_DESCRIPTOR_PATH = rb"<([^>]*)>"  # strace escapes a `>` in a path
_CALL = re.compile(
    rb"(?P<pid>\d+) +(?P<time>[\d.]+) (?:(?P<name>\w+)\(|\+\+\+ (?P<ending>exited with \d+|killed by \w+))"
)
_NOTICE = re.compile(rb"\d+ +[\d.]+ (?:--- |\+\+\+ superseded|\?\?\?\()")  # a signal, or a thread that was cut off
_SUCCEEDED = re.compile(rb"\) += \d")
_UNFINISHED = b" <unfinished ...>\n"
_RESUMED = re.compile(rb"(\d+) +[\d.]+ <\.\.\. \w+ resumed>")
# The flags and the result, after the name that the program asked for.
_OPENED = re.compile(rb"(?:\w+<[^>]*>, |\w+, )?" + _STRING + rb", ([^)]*)\) += \d+" + _DESCRIPTOR_PATH)
_WORKING_FOLDER = re.compile(rb"AT_FDCWD" + _DESCRIPTOR_PATH)
_PATH_ARGUMENT = re.compile(rb"(?:" + _DESCRIPTOR_PATH + rb", )?" + _STRING)
_STRINGS = re.compile(_STRING)

# What a front end opens that is no source text: its own libraries and settings, and the GPU's bitcode libraries.
_NOT_SOURCE = re.compile(r"^/(?:proc|sys|dev|etc)/|/locale/|/gconv/|/zoneinfo/|\.(?:so[.\d]*|bc|hipfb|fatbin)$")
# What nvcc writes for its own later stages. Its copy of standard input is a source like any other.
_INTERMEDIATE = re.compile(r"/tmpxft_(?!.*_stdin$)|\.cudafe\d\.|\.(?:fatbin\.c|reg\.c|stub)$")


class Process:
    """A process or a thread, which runs one program after another."""

    def __init__(self) -> None:
        self.first = Program(self, None, "", [])
        """What it inherits, and runs until it starts a program of its own."""
        self.current = self.first
        self.folder = ""
        self.ending: str | None = None
        """Such as `exited with 0`. None while it runs."""


class Program:
    """One program that a process runs."""

    def __init__(self, process: Process, parent: Program | None, path: str, arguments: list[str]) -> None:
        self.process = process
        self.parent = parent
        """The program that started it."""
        self.path = path
        self.arguments = arguments
        self.folder = ""
        self.is_front_end = bool(arguments) and commands.is_front_end(arguments)
        self.opened: list[str] = []
        """For a front end, the source text that it read. For another program, the project's and generated files."""
        self.other_inputs: list[str] = []
        """The files that it took in some other way: response files, and those that it moved."""
        self.written: list[str] = []
        self.trace_file: str | None = None
        """For the launcher, where the trace of its object is kept."""
        self.generated: dict[str, MacroUse | None] = {}
        """For a front end, what each generated file held when it was read. None if that is lost."""

    def lineage(self) -> Iterator[Program]:
        """Yield this program and those that led to it, the latest first."""
        program: Program | None = self
        while program:
            if program.arguments:
                yield program
            program = program.parent


class ProgramTree:
    """All that a build has run so far."""

    def __init__(self, project_files: set[str], traces_folder: str) -> None:
        self.project_files = project_files
        self.programs: list[Program] = []
        self.first_process: Process | None = None
        self.written: set[str] = set()
        self.moved: set[str] = set()
        """The files and folders that were renamed, or given a second name."""
        self._traces_folder = traces_folder
        self._unfinished: dict[bytes, bytes] = {}
        self._processes: dict[int, Process] = {}
        self._without_parent: dict[int, Process] = {}
        self._generated: dict[tuple[str, int], MacroUse | None] = {}

    def add(self, line: bytes) -> None:
        """Take in one line of strace's output."""
        line = self._whole_line(line)
        call = _CALL.match(line)
        if not call:
            if line and not _NOTICE.match(line):
                raise ValueError("it has a line of an unknown form")
            return
        if not call["ending"] and not _SUCCEEDED.search(line):
            return  # the process was killed during the call
        process = self._process(int(call["pid"]))
        name = call["name"]
        details = line[call.end() :]
        if call["ending"]:
            process.ending = call["ending"].decode()
        elif name.startswith(b"open"):
            self._open(process, details, float(call["time"]))
        elif name.startswith(b"exec"):
            self._execute(process, details)
        elif name in (b"clone", b"clone3", b"fork", b"vfork"):
            self._spawn(process, int(details.rpartition(b"=")[2].split()[0]))
        elif name == b"chdir":
            process.folder = self._paths(process, details)[0]
        elif name == b"fchdir":
            process.folder = _text(details.partition(b"<")[2].partition(b">")[0])
        else:  # a rename or a link
            old_path, new_path = self._paths(process, details)
            self.moved.add(old_path)
            self.written.add(new_path)
            process.current.other_inputs.append(old_path)
            process.current.written.append(new_path)

    def _whole_line(self, line: bytes) -> bytes:
        """Join a call that strace printed in two parts, as it does if another process ends meanwhile.

        The first part gives no line. The second starts with its process's number, or else follows at once.
        """
        resumed = _RESUMED.match(line)
        if resumed:
            line = self._unfinished.pop(resumed[1], b"") + line[resumed.end() :]
        elif self._unfinished and not line[:1].isdigit():
            line = self._unfinished.popitem()[1] + line
        if not line.endswith(_UNFINISHED):
            return line
        pid = line.partition(b" ")[0]
        self._unfinished.pop(pid, None)  # so that it becomes the last entry
        self._unfinished[pid] = line.removesuffix(_UNFINISHED)
        return b""

    def _process(self, pid: int) -> Process:
        process = self._processes.get(pid)
        # The number of a process that has ended may be used again.
        if process is None or process.ending:
            # A child's first calls may be printed before the call that made it.
            process = self._start_process(pid)
            self._without_parent[pid] = process
            self.first_process = self.first_process or process
        return process

    def _start_process(self, pid: int) -> Process:
        process = Process()
        self._processes[pid] = process
        self.programs.append(process.first)
        return process

    def _spawn(self, parent: Process, pid: int) -> None:
        child = self._without_parent.pop(pid, None) or self._start_process(pid)
        child.first.parent = parent.current
        child.folder = child.folder or parent.folder

    def _execute(self, process: Process, details: bytes) -> None:
        path, *arguments = map(_text, _STRINGS.findall(details))
        process.current = Program(process, process.current, path, arguments or [path])
        self.programs.append(process.current)

    def _open(self, process: Process, details: bytes, time: float) -> None:
        program = process.current
        # The first file that a program opens, which is nearly always the loader's cache, shows its working folder.
        if not program.folder:
            folder = _WORKING_FOLDER.match(details)
            if folder:
                process.folder = _text(folder[1])
                self._set_folder(program, process.folder)

        opened = _OPENED.match(details)
        if not opened:
            raise ValueError("it has an `open` of an unknown form")
        _, flags, real_path = opened.groups()
        if b"O_DIRECTORY" in flags:
            return
        path = sys.intern(_text(real_path))
        if path.startswith("/dev/") and not path.startswith("/dev/shm/"):
            return  # a device holds no file: clang writes to /dev/null, and its bundler reads that
        if b"O_RDONLY" not in flags:
            self.written.add(path)
            program.written.append(path)
            if os.path.dirname(path) == self._traces_folder:
                program.trace_file = path
        elif not program.is_front_end:
            if path.startswith(WORKSPACE + "/") or path in self.written:
                program.opened.append(path)
        elif path in self.project_files or not (_NOT_SOURCE.search(path) or _INTERMEDIATE.search(path)):
            program.opened.append(path)
            if self._is_generated(path):
                program.generated[path] = self._read_generated(path, time)

    def _set_folder(self, program: Program, folder: str) -> None:
        program.folder = folder
        if program.arguments:
            program.path = os.path.normpath(os.path.join(folder, program.path))
        # Response files are read now, since build tools delete them.
        if program.is_front_end or commands.is_driver(program.path) or is_launcher(program):
            program.arguments = commands.with_response_files(program.arguments, folder, program.other_inputs)

    def _is_generated(self, path: str) -> bool:
        return path in self.written or (path.startswith(WORKSPACE + "/") and path not in self.project_files)

    def _read_generated(self, path: str, opened_at: float) -> MacroUse | None:
        """Read a generated file at once, before the build deletes it or writes it again."""
        try:
            changed_at = os.stat(path).st_ctime_ns
        except OSError:
            return None
        if changed_at > opened_at * 1e9:
            return None
        if (path, changed_at) not in self._generated:
            self._generated[path, changed_at] = read_macro_use(path)
        return self._generated[path, changed_at]

    def _paths(self, process: Process, details: bytes) -> list[str]:
        """Resolve the paths among a call's arguments. A link at the end of one is not followed."""
        paths = []
        for folder, name in _PATH_ARGUMENT.findall(details):
            path = os.path.normpath(os.path.join(_text(folder) or process.folder, _text(name)))
            parent, last = os.path.split(path)
            paths.append(os.path.join(os.path.realpath(parent), last))
        return paths


def is_launcher(program: Program) -> bool:
    """Tell whether a program is the Python that runs launcher.py."""
    return program.arguments[1:3] == ["-IS", "-c"] and "crosswarp.inside.building.launcher" in program.arguments[3]


def _text(escaped: bytes) -> str:
    """Undo strace's C escapes."""
    if b"\\" in escaped:
        escaped = codecs.decode(escaped, "unicode_escape").encode("latin-1")
    return os.fsdecode(escaped)
