"""The stage plan does the things that make it fast."""

import time
import weakref
from concurrent.futures import ThreadPoolExecutor

from recurra.cells import resolve
from recurra.graph.node import make
from recurra.graph.plan import plan_inference, plan_training
from recurra.graph.program import Lifetime, Product


def outline(stages):
    return [
        tuple(sorted(stage.weights)) if isinstance(stage, Product) else type(stage).__name__
        for stage in stages
    ]


def test_an_lstm_step_is_one_product_and_one_loop_each_way():
    plan = plan_training(resolve("lstm").graph())
    from_x, from_h = (tuple(f"{gate}.{operand}" for gate in "fgio") for operand in "xh")
    assert outline(plan.forward.before) == [from_x]
    assert outline(plan.forward.step) == [from_h, "Loop", "Output"]
    assert outline(plan.backward.step) == ["Loop", from_h]
    assert sorted(map(str, outline(plan.backward.after))) == [str(from_x), "Output", *["WeightGradient"] * 8]


def test_a_step_is_cut_where_a_product_needs_a_result_of_the_same_step():
    step = plan_inference(resolve("gru-reset-before").graph()).forward.step
    assert outline(step) == [("r.h", "z.h"), "Loop", ("n.1",), "Loop", "Output"]


def test_inference_saves_nothing():
    blocks = plan_inference(resolve("lstm-layernorm").graph()).forward.blocks
    assert max(block.lifetime for block in blocks) == Lifetime.CHUNK


def test_threads_that_plan_at_once_share_each_node(monkeypatch):
    def slow_to_store(*arguments):
        time.sleep(0.01)
        return keyed_ref(*arguments)

    keyed_ref = weakref.KeyedRef
    monkeypatch.setattr(weakref, "KeyedRef", slow_to_store)
    with ThreadPoolExecutor(4) as threads:
        nodes = list(threads.map(lambda _: make("constant", label=0.123456789), range(4)))
    assert len(set(nodes)) == 1
