"""Explains, after a traceback, the changes in other libraries that t2x cannot undo."""

import re
import sys
from types import TracebackType

# What changed and the edit to make, by a pattern for the error's message.
_CHANGES = {
    r"inhomogeneous shape": "NumPy 1.24 stopped making arrays from rows of different lengths."
    " If they are meant to differ, pass np.array(rows, dtype=object) in their place.",
    r"Python integer \S+ out of bounds": "NumPy 2 neither widens nor wraps an integer that does not"
    " fit the other operand's type. Convert that operand first, as in x.astype(np.int64).",
    r"only integers, slices .* are valid indices": "NumPy 1.23 stopped taking a list of slices as"
    " an index. If this index is one, write x[tuple(index)].",
    r"arrays to stack must be|np\.sum\(generator\)": "NumPy no longer takes a generator here."
    " Put list(...) around it.",
    r"only 0-dimensional arrays can be": "NumPy no longer takes an array of one element as a number."
    " Write x.item().",
    r"truth value of an empty array": "NumPy 2.2 stopped taking an empty array as false."
    " Test x.size.",
    r"argument 'newshape'": "NumPy renamed the argument newshape. Pass the shape by position.",
    r"(percentile|quantile)\(\) .* 'interpolation'": "NumPy renamed interpolation. Write method=.",
    r"histogram\w*\(\) .* 'normed'": "NumPy 1.24 removed the argument normed. Write density=.",
    r"(ndarray' object has no attribute '|`)(itemset|newbyteorder)": "NumPy 2 removed this method."
    " Write x[index] = value for itemset, and x.view(x.dtype.newbyteorder()) for newbyteorder.",
    r"module 'numpy[\w.]*' has no attribute": "If the spelling is right, NumPy removed this name."
    " Its replacement is in https://numpy.org/doc/stable/numpy_2_0_migration_guide.html",
    r"Expected an int, got a boolean": "protobuf 7 stopped taking a bool for an integer field."
    " Put int(...) around the value.",
    r"FieldDescriptor' object has no attribute 'label'": "protobuf 7 removed a field's label."
    " Use field.is_repeated or field.is_required.",
    r"argument '(float_format|double_format|float_precision)'": "protobuf 7 removed this argument."
    " Leave it out.",
    r"[xy]1 must be greater than or equal to [xy]0": "Pillow 9.5 stopped taking a box's corners in"
    " any order. Give the smaller x and y first.",
    r"'PIL\.ImageMath' has no attribute 'eval'": "Pillow 12 renamed ImageMath.eval."
    " Write ImageMath.unsafe_eval.",
    r"(?=.*scipy\.misc).*\b(im(read|resize|save|rotate)|toimage)": "SciPy 1.3 removed its image"
    " functions. Use Pillow's Image.open, Image.fromarray, resize, rotate and save.",
}


def show_after_tracebacks() -> None:
    """Makes an uncaught error that such a change explains end with the explanation."""
    show_traceback = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        show_traceback(kind, error, trace)
        for pattern, advice in _CHANGES.items():
            if re.search(pattern, str(error)):
                print(f"t2x-run: {advice}", file=sys.stderr)

    sys.excepthook = hook
