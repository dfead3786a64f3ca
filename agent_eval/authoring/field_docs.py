"""The docstrings under a model's fields.

pydantic can read them as each class is made, but every start of the program would pay for that.
"""

import ast
import inspect
from itertools import pairwise

from agent_eval.core.schema import Strict


def field_docs(model: type) -> dict[str, str]:
    docs: dict[str, str] = {}
    for kind in reversed(model.__mro__):
        if not issubclass(kind, Strict):
            continue
        definition = ast.parse(inspect.getsource(kind)).body[0]
        for statements in pairwise(ast.iter_child_nodes(definition)):
            match statements:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(doc))):
                    docs[name] = inspect.cleandoc(doc)
                case ast.AnnAssign(target=ast.Name(id=name)), _:
                    docs.pop(name, None)
    return docs
