"""Reads the workspace's Rust modules, and finds the module that defines each thing they import."""

import re
from functools import cache

from conftest import ROOT

USE = re.compile(r"^ *(?:pub(?:\(\w+\))? )?use ([^;]+);", re.M)
TYPE = re.compile(r"^(?:pub\S* )?(?:struct|enum|trait|type) (\w+)", re.M)


@cache
def modules():
    """Returns each module's text, without its tests, by its path, such as `("sim_core", "log")`."""
    found = {}
    for file in sorted(ROOT.glob("sim-*/src/**/*.rs")):
        crate, _, *parts = file.relative_to(ROOT).with_suffix("").parts
        if parts[-1] != "tests":
            parts = parts[:-1] if parts[-1] in ("lib", "mod") else parts
            text = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
            found[(crate.replace("-", "_"), *parts)] = text
    return found


def code(text):
    """Returns the text without its comments and string literals."""
    return re.sub(r"""//.*|r(#+)"[\s\S]*?"\1|'\\?"'|"(?:\\[\s\S]|[^"\\])*\"""", "", text)


def used_paths(text):
    """Yields each path of the text's `use` statements, with the name that it is bound to."""
    for tree in USE.findall(text):
        prefixes = [[]]
        for words, end in re.findall(r"([^{},]*)([{},]|$)", tree):
            name, _, alias = words.partition(" as ")
            path = prefixes[-1] + re.findall(r"\w+", name)
            if end == "{":
                prefixes.append(path)
            elif name.strip() and "*" not in name:
                path = path[:-1] if path[-1] == "self" else path
                yield path, alias.strip() or path[-1]
            if end == "}":
                prefixes.pop()


def defining_module(module, path):
    """Follows a path from `module`, and through re-exports. Another crate's path gives None."""
    if path[0] not in ("crate", "self", "super") and (*module, path[0]) not in modules():
        return None
    for name in path:
        if name in ("crate", "self", "super"):
            module = {"crate": module[:1], "self": module, "super": module[:-1]}[name]
        elif (*module, name) in modules():
            module = (*module, name)
        else:
            imported = {bound: path for path, bound in used_paths(code(modules()[module]))}
            return defining_module(module, imported[name]) if name in imported else module
    return module


def imports_among_siblings():
    """Returns the siblings that each module imports. A folder's files count as the folder."""
    graph = {}
    for module, text in modules().items():
        text = code(text)
        inline = re.findall(r"\b(?:crate|super)(?:::\w+)+", USE.sub("", text))
        paths = [path for path, _ in used_paths(text)] + [path.split("::") for path in inline]
        for target in filter(None, (defining_module(module, path) for path in paths)):
            for depth, (own, other) in enumerate(zip(module, target, strict=False), 1):
                if own != other:
                    graph.setdefault(module[:depth], set()).add(target[:depth])
                    break
    return graph
