"""Digests of user-defined backbones, so that an edit invalidates the cache and the run identity."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from trapline.models.frameworks import import_keras
from trapline_schema.manifest import View
from trapline_train.recipes.recipe import is_custom_backbone

if TYPE_CHECKING:
    from trapline_train.backbones import Backbone


def compute_backbone_digest(name: str, view: View) -> str | None:
    """Hash a `module:ATTRIBUTE` backbone; None for a built-in one.

    The digest covers its source code, its weight shapes, and the weights that `features` loads.
    """
    if not is_custom_backbone(name):
        return None
    import_keras()
    from trapline_train.backbones import find_backbone

    return _hash_backbone(find_backbone(name), name.partition(":")[0], view.height, view.width)


@cache
def _hash_backbone(backbone: "Backbone", module_name: str, height: int, width: int) -> str:
    import keras

    digest = hashlib.sha256(repr(sorted(_read_sources(module_name).items())).encode())
    keras.utils.set_random_seed(0)  # A pretrained model may also have newly initialized layers.
    model = backbone.build(height, width)
    shapes = [tuple(variable.shape) for variable in (model.output, *model.weights)]
    digest.update(repr(shapes).encode())
    if backbone.initial_weights == "features":
        for weights in model.get_weights():
            digest.update(weights.tobytes())
    return digest.hexdigest()[:16]


def _read_sources(root_module: str) -> dict[str, str]:
    """Return the code of `root_module` and of the user modules that it imports, by module name.

    Comments, docstrings and formatting are removed, as they do not change the network.
    """
    sources: dict[str, str] = {}
    pending = [root_module]
    while pending:
        name = pending.pop()
        try:
            if name in sources or not _is_user_module(name, root_module):
                continue
            spec = importlib.util.find_spec(name)
        except (ImportError, ValueError):  # `name` is an attribute, not a module.
            continue
        if spec and spec.origin and spec.origin.endswith(".py"):
            tree = ast.parse(Path(spec.origin).read_bytes())
            sources[name] = ast.unparse(_DocstringRemover().visit(tree))
            pending += _list_imports(tree, spec.parent or "")
    return sources


def _is_user_module(name: str, root_module: str) -> bool:
    """Whether `name` shares the backbone's package, or is not an installed library."""
    package = name.partition(".")[0]
    if package == root_module.partition(".")[0]:
        return True
    if package in sys.stdlib_module_names or package.startswith(("trapline", "__")):
        return False
    if not (spec := importlib.util.find_spec(package)):
        return False
    location = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    return {"site-packages", "dist-packages"}.isdisjoint(location.parts)


def _list_imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


class _DocstringRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
