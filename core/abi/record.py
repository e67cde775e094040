"""Records the ABI of a set of headers. As a program, it freezes today's: ./dev freeze-abi."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CORE = Path(__file__).resolve().parents[1]
CURRENT = CORE / "include"
BASELINE = "libsamewise.abi"

TOOLS = Path(sys.executable).parent
GCC = str(TOOLS / "x86_64-conda-linux-gnu-gcc")
GXX = str(TOOLS / "x86_64-conda-linux-gnu-g++")
CLANG = [str(TOOLS / "clang-22"), f"--sysroot={TOOLS.parent}/x86_64-conda-linux-gnu/sysroot"]


def headers(include: Path) -> list[Path]:
    return sorted(include.glob("samewise/*.h"))


def include_all(include: Path) -> str:
    return "".join(f"#include <samewise/{header.name}>\n" for header in headers(include))


def without_new_fields(include: Path, frozen: Path, folder: Path) -> Path:
    """A copy of the headers in which no struct has more fields than it was frozen with.

    abidiff can be told to allow growth at a struct's end, but then it passes over other changes of
    that struct too. So it gets what an old program sees, and is allowed nothing.
    """

    def code(header: Path) -> str:
        return re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)

    struct = re.compile(r"struct (sw_\w+) {(.*?)}", re.DOTALL)
    old: dict[str, str] = dict(struct.findall("".join(map(code, headers(frozen)))))

    def cut(match: re.Match[str]) -> str:
        name, body = match[1], match[2]
        kept = body.split(";")[: old.get(name, body).count(";")]
        return f"struct {name} {{{';'.join(kept)};}}"

    (folder / "samewise").mkdir(parents=True)
    for header in headers(include):
        (folder / "samewise" / header.name).write_text(struct.sub(cut, code(header)))
    return folder


def build_outline(include: Path, folder: Path) -> Path:
    """Builds a libsamewise.so.1 with empty functions and full debug information, for abidiff.

    The real library has no debug information. The compiler holds its definitions to these same
    declarations, and a test holds its exports to them.
    """
    text = "".join(header.read_text() for header in headers(include))
    declarations = re.findall(r"^SW_EXPORT [^;]*", text, re.MULTILINE)
    bodies = "".join(f"{declaration} {{ __builtin_trap(); }}\n" for declaration in declarations)
    (folder / "outline.c").write_text(include_all(include) + bodies)
    link = f"-Wl,-soname,libsamewise.so.1,--version-script={CORE / 'samewise.map'}"
    command = [GCC, "-g", "-shared", "-fPIC", f"-I{include}", link, "outline.c"]
    subprocess.run([*command, "-o", "libsamewise.so.1"], cwd=folder, check=True)
    return folder / "libsamewise.so.1"


def probe_source(include: Path) -> str:
    """A C++ program that prints a line for each field, enum value, type and function."""
    command = [*CLANG, "-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", f"-I{include}", "-"]
    tree = json.loads(subprocess.check_output(command, input=include_all(include), text=True))
    facts = [(name, name) for name in ("SW_ABI_MAJOR", "SW_MAX_RANK", "SW_ALIGNMENT")]
    for declaration in tree["inner"]:
        kind, name = declaration["kind"], declaration.get("name", "")
        members = [member.get("name", "") for member in declaration.get("inner", [])]
        if kind == "EnumDecl":
            facts += [(member, member) for member in members if member.startswith("SW_")]
        elif not name.startswith("sw_"):
            continue
        elif kind == "RecordDecl":
            for field in filter(None, members):
                facts.append((f"offset of {name}.{field}", f"offsetof({name}, {field})"))
                facts.append(
                    (f"type of {name}.{field}", f"typeid(decltype({name}::{field})).name()")
                )
        elif kind == "TypedefDecl":
            facts.append((f"type {name}", f"typeid({name}*).name()"))
        elif kind == "FunctionDecl":
            facts.append((f"type of {name}", f"typeid({name}).name()"))
    lines = "".join(f'  show("{label}", {value});\n' for label, value in facts)
    return (
        f"{include_all(include)}#include <cstdio>\n#include <typeinfo>\n"
        'void show(const char* label, const char* text) { printf("%s: %s\\n", label, text); }\n'
        'void show(const char* label, auto n) { printf("%s: %lld\\n", label, 0LL + n); }\n'
        f"int main() {{\n{lines}}}\n"
    )


def probe(source: str, include: Path, folder: Path) -> list[str]:
    """What the probe prints when it is built against these headers, or why it does not build."""
    command = [
        GXX,
        "-xc++",
        "-std=c++20",
        "-static",
        f"-I{include}",
        "-",
        "-o",
        str(folder / "probe"),
    ]
    built = subprocess.run(command, input=source, text=True, capture_output=True)
    if built.returncode != 0:
        return [built.stderr]
    return subprocess.check_output([folder / "probe"], text=True).splitlines()


def version_of(include: Path) -> str:
    types = (include / "samewise" / "types.h").read_text()
    return ".".join(re.findall(r"#define SW_ABI_M\w+ (\d+)", types))


def freeze(parent: Path) -> None:
    frozen = parent / version_of(CURRENT)
    if frozen.exists():
        sys.exit(f"ABI {frozen.name} is frozen in {frozen}; to add to it, raise SW_ABI_MINOR")
    if shutil.which("abidw") is None:
        sys.exit("abidw is missing; it comes with Debian's abigail-tools")
    with tempfile.TemporaryDirectory() as scratch:
        plain = ["--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--no-elf-needed"]
        outline = build_outline(CURRENT, Path(scratch))
        baseline = subprocess.check_output(["abidw", *plain, "--type-id-style", "hash", outline])
    (frozen / "samewise").mkdir(parents=True)
    for header in headers(CURRENT):
        shutil.copyfile(header, frozen / "samewise" / header.name)
    (frozen / BASELINE).write_bytes(baseline)
    print(f"wrote {frozen}")


if __name__ == "__main__":
    freeze(CORE / "abi")
