"""Numbers, vectors and pointers of the code being generated, with Python's operators.

Arithmetic on a `Value` appends an instruction to the current function. Python numbers and scalars are
broadcast where they meet a vector.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Annotated, Any, TypeAlias

from llvmlite import ir

from recurra.kernels.target import LANES

BIT, I32, I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
F32, F64, POINTER, VOID = ir.FloatType(), ir.DoubleType(), ir.PointerType(), ir.VoidType()

current_builder: ContextVar[ir.IRBuilder] = ContextVar("builder")
builder = current_builder.get


class Value:
    """An integer, a float or a truth value, or a vector of them."""

    def __init__(self, raw: ir.Value) -> None:
        self.raw = raw

    @property
    def lanes(self) -> int:
        """The length of a vector; 0 for a scalar."""
        return int(getattr(self.raw.type, "count", 0))

    @property
    def element(self) -> ir.Type:
        return self.raw.type.element if self.lanes else self.raw.type

    @property
    def is_float(self) -> bool:
        return self.element in (F32, F64)

    def _arithmetic(self, other: Operand, of_ints: str, of_floats: str = "", swap: bool = False) -> Value:
        left, right = unify(other, self) if swap else unify(self, other)
        if left.is_float:
            # "contract" allows fused multiply-adds and nothing else: NaN and infinity still propagate.
            return Value(getattr(builder(), of_floats)(left.raw, right.raw, flags=["contract"]))
        return Value(getattr(builder(), of_ints)(left.raw, right.raw))

    def _compare(self, relation: str, other: Operand) -> Value:
        left, right = unify(self, other)
        if not left.is_float:
            return Value(builder().icmp_signed(relation, left.raw, right.raw))
        compare = builder().fcmp_unordered if relation == "!=" else builder().fcmp_ordered
        return Value(compare(relation, left.raw, right.raw))

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic(other, "add", "fadd")

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic(other, "sub", "fsub")

    def __rsub__(self, other: Operand) -> Value:
        return self._arithmetic(other, "sub", "fsub", swap=True)

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic(other, "mul", "fmul")

    def __truediv__(self, other: Operand) -> Value:
        return self._arithmetic(other, "", "fdiv")

    def __rtruediv__(self, other: Operand) -> Value:
        return self._arithmetic(other, "", "fdiv", swap=True)

    def __floordiv__(self, other: Operand) -> Value:
        """Of non-negative integers, as is `%`."""
        return self._arithmetic(other, "udiv")

    def __mod__(self, other: Operand) -> Value:
        return self._arithmetic(other, "urem")

    def __and__(self, other: Operand) -> Value:
        return self._arithmetic(other, "and_")

    def __or__(self, other: Operand) -> Value:
        return self._arithmetic(other, "or_")

    def __xor__(self, other: Operand) -> Value:
        return self._arithmetic(other, "xor")

    def __lshift__(self, other: Operand) -> Value:
        return self._arithmetic(other, "shl")

    def __rshift__(self, other: Operand) -> Value:
        """Shifts zeros in."""
        return self._arithmetic(other, "lshr")

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Value:
        return Value(builder().fneg(self.raw)) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __lt__(self, other: Operand) -> Value:
        return self._compare("<", other)

    def __le__(self, other: Operand) -> Value:
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> Value:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Value:
        return self._compare(">=", other)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._compare("!=", other)

    def __bool__(self) -> bool:
        raise TypeError("a generated value is not known yet: use `with when(...)` or `select`")

    def _type_of(self, element: ir.Type) -> ir.Type:
        return ir.VectorType(element, self.lanes) if self.lanes else element

    def to(self, element: ir.Type) -> Value:
        """The same number, as another type."""
        if element == self.element:
            return self
        if element in (F32, F64):
            resize = "fpext" if element == F64 else "fptrunc"
            conversion = resize if self.is_float else "uitofp" if self.element == BIT else "sitofp"
        elif self.is_float:
            conversion = "fptosi"
        else:
            widen = "zext" if self.element == BIT else "sext"
            conversion = widen if element.width > self.element.width else "trunc"
        return Value(getattr(builder(), conversion)(self.raw, self._type_of(element)))

    def bits_as(self, element: ir.Type) -> Value:
        """The same bits, read as another type."""
        return Value(builder().bitcast(self.raw, self._type_of(element)))

    def lane(self, index: int) -> Value:
        return Value(builder().extract_element(self.raw, I32(index)))

    def shuffle(self, other: Value, picks: Sequence[int]) -> Value:
        """The lanes `picks` of this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(I32, len(picks)), list(picks))
        return Value(builder().shuffle_vector(self.raw, other.raw, mask))


Operand: TypeAlias = Value | float


def constant(number: Operand, element: ir.Type | None = None) -> Value:
    """A Python int as a 64-bit integer, or a float as a float32, unless `element` says otherwise."""
    if isinstance(number, Value):
        return number
    if element is None:
        element = F32 if isinstance(number, float) else I64
    if element in (F32, F64):
        return Value(element(float(number)))
    if isinstance(number, float):
        raise TypeError("a float met an integer value: convert it with .to(F32)")
    return Value(element(number))


def splat(scalar: Operand, lanes: int = LANES) -> Value:
    """A vector with `scalar` in every lane."""
    value = constant(scalar)
    if value.lanes:
        return value
    blank = ir.Constant(ir.VectorType(value.element, lanes), ir.Undefined)
    first = Value(builder().insert_element(blank, value.raw, I32(0)))
    return first.shuffle(first, [0] * lanes)


def lane_numbers() -> Value:
    """The 32-bit vector 0, 1, 2 and so on."""
    return Value(ir.Constant(ir.VectorType(I32, LANES), list(range(LANES))))


def first_lanes(count: Operand) -> Value:
    """A mask that is true in the lanes below `count`."""
    return lane_numbers() < constant(count).to(I32)


def unify(left: Operand, right: Operand) -> tuple[Value, Value]:
    element = next((side.element for side in (left, right) if isinstance(side, Value)), None)
    first, second = constant(left, element), constant(right, element)
    lanes = max(first.lanes, second.lanes)
    return (splat(first, lanes), splat(second, lanes)) if lanes else (first, second)


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    first, second = unify(if_true, if_false)
    if condition.lanes:
        first, second = splat(first, condition.lanes), splat(second, condition.lanes)
    return Value(builder().select(condition.raw, first.raw, second.raw))


def at_least(value: Operand, bound: Operand) -> Value:
    """The larger of the two, in one instruction. NaN in `value` stays; NaN in `bound` is ignored."""
    value, bound = unify(value, bound)
    return select(bound > value, bound, value)


def at_most(value: Operand, bound: Operand) -> Value:
    """The smaller of the two, treating NaN as `at_least` does."""
    value, bound = unify(value, bound)
    return select(bound < value, bound, value)


def external(name: str, returns: ir.Type, *arguments: Value | Pointer) -> Value:
    """Call an LLVM intrinsic, or a function that is defined elsewhere."""
    module = builder().module
    raws = [argument.raw for argument in arguments]
    if name not in module.globals:
        ir.Function(module, ir.FunctionType(returns, [raw.type for raw in raws]), name)
    return Value(builder().call(module.globals[name], raws))


def intrinsic(name: str, *arguments: Value) -> Value:
    """Call an intrinsic such as "sqrt", whose result has the type of its arguments."""
    first = arguments[0]
    return external(f"llvm.{name}.{_suffix(first.element, first.lanes)}", first.raw.type, *arguments)


def _suffix(element: ir.Type, lanes: int) -> str:
    return (f"v{lanes}" if lanes else "") + str(element.intrinsic_name)


class Pointer:
    """An address. Offsets and indices count elements, not bytes."""

    def __init__(self, raw: ir.Value, element: ir.Type) -> None:
        self.raw, self.element = raw, element

    @classmethod
    def at(cls, address: Value, element: ir.Type = F32) -> Pointer:
        return cls(builder().inttoptr(address.raw, POINTER), element)

    @property
    def address(self) -> Value:
        return Value(builder().ptrtoint(self.raw, I64))

    def __add__(self, offset: Operand) -> Pointer:
        index = constant(offset).to(I64)
        return Pointer(builder().gep(self.raw, [index.raw], source_etype=self.element), self.element)

    def __getitem__(self, index: Operand) -> Value:
        return Value(builder().load((self + index).raw, typ=self.element))

    def __setitem__(self, index: Operand, value: Operand) -> None:
        builder().store(self._storable(value).raw, (self + index).raw)

    def _storable(self, value: Operand) -> Value:
        stored = constant(value, self.element)
        if stored.element != self.element:
            raise TypeError(f"cannot store {stored.element} in an array of {self.element}")
        return stored

    def load(self, mask: Value | None = None, fill: float = 0) -> Value:
        """The vector here. Lanes outside `mask` are not read, and hold `fill`."""
        vector = ir.VectorType(self.element, LANES)
        if mask is None:
            return Value(builder().load(self.raw, typ=vector, align=4))
        name = f"llvm.masked.load.{_suffix(self.element, LANES)}.p0"
        return external(name, vector, self, constant(4, I32), mask, splat(constant(fill, self.element)))

    def store(self, value: Operand, mask: Value | None = None) -> None:
        """Write a vector here. Lanes outside `mask` are not written."""
        vector = splat(self._storable(value))
        if mask is None:
            builder().store(vector.raw, self.raw, align=4)
        else:
            name = f"llvm.masked.store.{_suffix(self.element, LANES)}.p0"
            external(name, VOID, vector, self, constant(4, I32), mask)


# The annotations that a kernel's or routine's parameters may have.
Int = Annotated[Value, I64]
Float = Annotated[Value, F32]
Floats = Annotated[Pointer, F32]
Doubles = Annotated[Pointer, F64]
Ints = Annotated[Pointer, I64]
Int32s = Annotated[Pointer, I32]


def wrap(annotation: Any, raw: ir.Value) -> Any:
    """`raw` as the `Value` or `Pointer` that one of those annotations describes."""
    return Pointer(raw, annotation.__metadata__[0]) if annotation.__origin__ is Pointer else Value(raw)
