import random

from crosswarp.runtimes import log as module
from crosswarp.runtimes.log import Log


def test_a_secret_is_masked_however_the_output_is_cut(tmp_path):
    text = b"a secret-value b\nsecret-valu secret-value" * 3
    seeded = random.Random(3)
    for _ in range(200):
        cuts = [0, *sorted(seeded.sample(range(len(text)), 25)), len(text)]
        with Log(tmp_path / "log", {"A": "secret-value"}) as log:
            for start, end in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
                log.write(text[start:end])
        assert log.path.read_bytes() == text.replace(b"secret-value", b"***")


def test_a_short_value_is_masked_if_it_is_named_like_a_credential(tmp_path):
    with Log(tmp_path / "log", {"DB_PASSWORD": "hunter2", "DEPLOY_KEY": "k3y5", "MODE": "Release"}) as log:
        log.say("hunter2 k3y5 Release")
    assert log.path.read_text() == "*** *** Release\n"


def test_a_long_log_keeps_its_start_and_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "HEAD_BYTES", 4)
    monkeypatch.setattr(module, "TAIL_BYTES", 3)
    for text, kept in [(b"012345", b"012345"), (b"0123456789", b"0123\n[crosswarp left out 3 bytes]\n789")]:
        with Log(tmp_path / "log") as log:
            log.write(text)
        assert log.path.read_bytes() == kept
