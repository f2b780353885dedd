import os
import signal
import subprocess
import sys

import pytest

from lexpack import BowCorpus

# Forks a writer for each step, which is killed just before its nth operation on a file.
KILLER = """
import itertools, os, shutil, signal, sys
from lexpack import BowCorpus

original, copies = sys.argv[1:]
BowCorpus.load(shutil.copytree(original, copies + "/warm")).reshard(4)
for step in itertools.count():
    copy = shutil.copytree(original, f"{copies}/{step}")
    if os.fork() == 0:
        corpus, seen = BowCorpus.load(copy), itertools.count()

        def kill(event, arguments):
            if event.startswith(("open", "os.", "fcntl.")) and next(seen) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(kill)
        corpus.reshard(4)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    print(status, flush=True)
    if status != -signal.SIGKILL:
        break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_reshard_killed_at_any_point_leaves_one_whole_version(tmp_path, documents, dictionary):
    BowCorpus.create(tmp_path / "m", documents, id2word=dictionary, shard_size=2)
    command = [sys.executable, "-c", KILLER, tmp_path / "m", tmp_path / "copies"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    *killed, finished = map(int, output.split())
    assert finished == 0
    assert len(killed) > 30
    assert set(killed) == {-signal.SIGKILL}

    layouts = set()
    for step in range(len(killed)):
        path = tmp_path / "copies" / str(step)
        corpus = BowCorpus.load(path)
        corpus.verify()
        assert (list(corpus), corpus.id2word) == (documents, dict(dictionary))
        layouts.add(tuple(len(block) for block in corpus.blocks()))
        corpus.reshard(9)
        assert len([child for child in path.iterdir() if child.is_dir()]) == 1
    assert layouts == {(2, 2, 2, 2, 1), (4, 4, 1)}
