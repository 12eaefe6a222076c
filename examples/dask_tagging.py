"""Tag a large corpus on a Dask cluster.

    python examples/dask_tagging.py model.recurra corpus.txt > records.jsonl

The output is that of `recurra tag`, in the same order. The tagger and the text travel to the workers, so they
need Recurra but no shared disk, and memory does not grow with the corpus.
"""

import argparse
import sys
import uuid
from collections import Counter, deque
from contextlib import ExitStack

from distributed import Client, LocalCluster, WorkerPlugin, get_worker

import recurra
from recurra.text.lines import arriving_lines
from recurra.text.writers import to_json

# Enough work for a task to outweigh Dask's cost of scheduling it.
CHARACTERS_PER_TASK = 200_000


class TaggerOnWorkers(WorkerPlugin):
    """Dask sends a plugin once to every worker, also to those that join or restart later."""

    def __init__(self, tagger):
        self.tagger, self.name = tagger, f"tagger-{uuid.uuid4()}"

    def setup(self, worker):
        recurra.set_threads(1)  # Dask already runs a task on each core


def tag_texts(plugin_name, texts):
    worker = get_worker()
    examples = worker.plugins[plugin_name].tagger.tag(texts)
    records = "".join(to_json(example.to_record(scores=True)) + "\n" for example in examples)
    return worker.address, len(texts), records.encode()


def pieces(path):
    texts, characters = [], 0
    with open(path, "rb") as stream:
        for _, lines in arriving_lines(stream, path):
            texts += lines
            characters += sum(map(len, lines)) + len(lines)
            if characters >= CHARACTERS_PER_TASK:
                yield texts
                texts, characters = [], 0
    if texts:
        yield texts


def tagged_pieces(client, tagger, path):
    """The results of `tag_texts` in order, with only a few tasks for each core under way."""
    plugin, waiting = TaggerOnWorkers(tagger), deque()
    client.register_plugin(plugin)
    try:
        for texts in pieces(path):
            waiting.append(client.submit(tag_texts, plugin.name, tuple(texts), pure=False))
            while len(waiting) > 3 * sum(client.nthreads().values()):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        client.unregister_worker_plugin(plugin.name)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("corpus", help="UTF-8, one text a line")
    parser.add_argument(
        "--scheduler", help="a running cluster's address (default: processes on this machine)"
    )
    parser.add_argument(
        "--workers", type=int, default=recurra.get_threads(), help="how many of those processes"
    )
    arguments = parser.parse_args()

    tagger, lines_by_worker = recurra.load(arguments.model), Counter()
    with ExitStack() as stack:
        cluster = arguments.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=arguments.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            )
        )
        client = stack.enter_context(Client(cluster))
        for worker, lines, records in tagged_pieces(client, tagger, arguments.corpus):
            sys.stdout.buffer.write(records)
            lines_by_worker[worker] += lines
    print(f"{lines_by_worker.total():,} lines tagged by {len(lines_by_worker)} worker(s)", file=sys.stderr)


if __name__ == "__main__":
    main()
