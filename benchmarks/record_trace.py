"""Runs a build inside its variant, and finds out what it compiled by other means than crosswarp's recorder.

    python3 record_trace.py COMMAND

record.py runs this. It shares no code with crosswarp, and uses neither strace nor shims:

- A preloaded library lists the commands that the build runs.
- Afterwards, each compiler is asked for its passes (`nvcc --dryrun`, `-###`), and each pass for its files (`-M`).
- inotify lists the project's files that anything opened.

The answer is `$CROSSWARP_OUT/trace.json`. Its paths are relative to the project.
"""

import ctypes
import json
import os
import re
import select
import shlex
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

# Each program writes one file: its parent's file, folder, path and count of arguments, then those and its variables.
LOGGER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

__attribute__((constructor)) static void log_command(int argc, char **argv, char **variables) {
    char name[] = LOG_FOLDER "/XXXXXX", folder[4096];
    const char *parent = getenv("TRACE_PARENT");
    FILE *log = fdopen(mkstemp(name), "w");
    fprintf(log, "%s%c%s%c", parent ? parent : "", 0, getcwd(folder, sizeof folder), 0);
    fprintf(log, "%s%c%d%c", (char *)getauxval(AT_EXECFN), 0, argc, 0);
    for (char **word = argv; *word; word++) fprintf(log, "%s%c", *word, 0);
    for (char **word = variables; *word; word++) fprintf(log, "%s%c", *word, 0);
    fclose(log);
    setenv("TRACE_PARENT", name, 1);
}
"""
COMPILER = re.compile(r"(.*-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|nvcc|hipcc)(-\d+)?")
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
IN_OPEN, IN_Q_OVERFLOW = 0x20, 0x4000
INOTIFY_EVENT = struct.Struct("iIII")


class Command(NamedTuple):
    parent: str
    folder: Path
    words: list[str]
    variables: dict[str, str]

    @property
    def is_compiler(self) -> bool:
        return bool(COMPILER.fullmatch(Path(self.words[0]).name))

    def ask(self, words: list[str]) -> list[str]:
        """Run other words with this command's folder and variables, and return the lines of standard error."""
        self.folder.mkdir(parents=True, exist_ok=True)  # the build may have removed it
        done = subprocess.run(words, cwd=self.folder, env=self.variables, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{shlex.join(words)} failed:\n{done.stderr}")
        return done.stderr.splitlines()


def run_watched(script: str, project: Path, logger: Path) -> set[Path]:
    """Run the build, and return the paths in the project's folders that were opened meanwhile."""
    libc = ctypes.CDLL(None)
    events = libc.inotify_init()
    folders = {}
    for folder, _, _ in os.walk(project):
        watch = libc.inotify_add_watch(events, os.fsencode(folder), IN_OPEN)
        if watch < 0:
            sys.exit(f"inotify can't watch {folder}")
        folders[watch] = Path(folder)

    variables = os.environ | {"LD_PRELOAD": str(logger)}
    build = subprocess.Popen(["bash", "-e", "-o", "pipefail", "-c", script], env=variables)
    opened = set()
    while True:
        has_ended = build.poll() is not None
        if select.select([events], [], [], 0.2)[0]:
            data = os.read(events, 1 << 16)
            while data:
                watch, mask, _, length = INOTIFY_EVENT.unpack_from(data)
                if mask & IN_Q_OVERFLOW:
                    sys.exit("inotify lost some events")
                data = data[INOTIFY_EVENT.size :]
                opened.add(folders[watch] / os.fsdecode(data[:length].rstrip(b"\0")))
                data = data[length:]
        elif has_ended:
            break
    if build.returncode:
        sys.exit(build.returncode)
    return opened


def read_command(log: Path) -> Command:
    parent, folder, program, count, *rest = os.fsdecode(log.read_bytes()).split("\0")[:-1]
    words = rest[: int(count)]
    if Path(words[0]).name == Path(program).name:  # if not, it is a script's interpreter
        words[0] = program
    variables = dict(entry.split("=", 1) for entry in rest[int(count) :])
    variables.pop("LD_PRELOAD", None)
    return Command(parent, Path(folder), words, variables)


def compiler_commands(logs: Path) -> list[Command]:
    """List the calls of compilers, apart from those by another compiler, and CMake's trials of one."""
    commands = {str(log): read_command(log) for log in logs.iterdir()}
    found = []
    for command in commands.values():
        ancestor = commands.get(command.parent)
        while ancestor and not ancestor.is_compiler:
            ancestor = commands.get(ancestor.parent)
        if command.is_compiler and not ancestor and "CMakeFiles" not in command.folder.parts:
            found.append(command)
    return found


def word_after(option: str, words: list[str]) -> str:
    return words[words.index(option) + 1]


def driver_passes(command: Command, words: list[str], source: str) -> list[tuple[str, list[str]]]:
    """Ask gcc, clang or hipcc for its passes over a source: the arch and the front end's command of each."""
    passes = []
    for line in command.ask([*words, "-###"]):
        if not line.startswith(" "):
            continue
        step = shlex.split(line)
        is_front_end = Path(step[0]).name in ("cc1", "cc1plus") or "-cc1" in step
        if not is_front_end or source not in step:
            continue
        if "-triple" in step and word_after("-triple", step).startswith("amdgcn"):
            passes.append((word_after("-target-cpu", step), step))
        else:
            passes.append(("host", step))
    return passes


def nvcc_passes(command: Command, source: str) -> list[tuple[str, list[str]]]:
    """Ask nvcc for its passes. Each one's arch is that of the later step that takes its output."""
    steps = []
    for line in command.ask([*command.words, "--dryrun"]):
        text = line.removeprefix("#$ ")
        setting = re.fullmatch(r"(\w+)=(.*)", text)
        if setting and setting[1] == "PATH":  # where nvcc finds the host's compiler
            command.variables["PATH"] = setting[2]
        elif text != line and not setting:
            steps.append(shlex.split(text))

    arch_of_output = {}
    for step in steps:
        tool = Path(step[0]).name
        if tool == "cicc":
            arch_of_output |= dict.fromkeys(step, word_after("-arch", step).replace("compute_", "sm_"))
        elif tool == "cudafe++":
            arch_of_output |= dict.fromkeys(step, "host")

    passes = []
    for step in steps:
        if "-E" in step and source in step:
            # If no step takes the output, nvcc wants only the list of headers.
            arch = arch_of_output.get(word_after("-o", step), "headers")
            [(_, front_end)] = driver_passes(command, step, source)
            passes.append((arch, front_end))
    return passes


def macros_of(front_end: list[str]) -> dict[str, str]:
    macros = {}
    words = iter(front_end)
    for word in words:
        if not word.startswith(("-D", "-U")):
            continue
        definition = word[2:] or next(words)
        if "=" not in definition:
            definition += "=1"
        name, value = definition.split("=", 1)
        if word.startswith("-D"):
            macros[name] = value
        else:
            macros.pop(name, None)
    return macros


def files_of(command: Command, front_end: list[str], rule: Path) -> set[Path]:
    """Run a pass's preprocessor alone, and read the rule that it writes for make."""
    kept = []
    words = iter(front_end)
    for word in words:
        if word in ("-o", "-MD", "-MMD", "-MF", "-MT", "-MQ", "-dependency-file"):
            next(words)
        elif word not in ("-E", "-S", "-MP", "-emit-obj", "-emit-llvm-bc"):
            kept.append(word)
    if "-cc1" in front_end:
        kept += ["-Eonly", "-sys-header-deps", "-dependency-file", str(rule)]
    else:
        kept += ["-E", "-M", "-MF", str(rule)]
    command.ask([*kept, "-MT", "object"])
    names = shlex.split(rule.read_text().replace("\\\n", " "))[1:]
    return {(command.folder / name).resolve() for name in names}


def arguments_of(command: Command) -> list[str]:
    """Give a command's arguments, with the contents of nvcc's files of options in their place."""
    arguments = []
    words = iter(command.words[1:])
    for word in words:
        if word == "--options-file":
            arguments += shlex.split((command.folder / next(words)).read_text())
        else:
            arguments.append(word)
    return arguments


def describe(command: Command, source: str, project: Path, scratch: Path) -> dict:
    if Path(command.words[0]).name == "nvcc":
        passes = nvcc_passes(command, source)
    else:
        passes = driver_passes(command, command.words, source)
    described = []
    files = set()
    for arch, front_end in passes:
        described.append({"arch": arch, "macros": macros_of(front_end)})
        files |= files_of(command, front_end, scratch / "rule")
    return {
        "source": os.path.relpath(command.folder / source, project),
        "arguments": [word.replace(str(project.parent), "{workspace}") for word in arguments_of(command)],
        "passes": described,
        "files": sorted(str(path.relative_to(project)) for path in files if path.is_relative_to(project)),
    }


def main() -> None:
    project = Path.cwd()
    project_files = {path for path in project.rglob("*") if path.is_file()}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        logs, logger = scratch / "logs", scratch / "logger.so"
        logs.mkdir()
        compile_logger = ["gcc", "-shared", "-fPIC", f'-DLOG_FOLDER="{logs}"', "-xc", "-", "-o", logger]
        subprocess.run(compile_logger, input=LOGGER, text=True, check=True)
        opened = run_watched(sys.argv[1], project, logger)

        compiles = []
        for command in compiler_commands(logs):
            for word in command.words:
                if word.endswith(SOURCE_SUFFIXES):
                    compiles.append(describe(command, word, project, scratch))
    trace = {"compiles": compiles, "opened": sorted(str(path.relative_to(project)) for path in opened & project_files)}
    Path(os.environ["CROSSWARP_OUT"], "trace.json").write_text(json.dumps(trace))


if __name__ == "__main__":
    main()
