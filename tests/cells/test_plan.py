"""The stage plan does the things that make it fast."""

from recurra.cells import resolve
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
