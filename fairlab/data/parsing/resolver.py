"""Match the column names that a user typed to those of a table."""

from collections.abc import Iterable, Iterator

from fairlab.core.errors import InputError, format_list, suggest_name
from fairlab.core.rows import normalize_name
from fairlab.spec.types import HeaderOperation


class ColumnResolver:
    """Resolves column names regardless of letter case and spacing, and collects the errors."""

    def __init__(self, names: Iterable[str], source: str) -> None:
        self.names: list[str] = []
        self.source = source
        self.problems: list[str] = []
        self._names_by_key: dict[str, list[str]] = {}
        for name in names:
            self._add_name(name)

    def find_matches(self, name: str) -> list[str]:
        """Return the columns that `name` could mean: only itself, if it is spelled exactly."""
        matches = self._names_by_key.get(normalize_name(name), [])
        if name in matches:
            return [name]
        return list(matches or self._names_by_key.get(normalize_name(f"column{name}"), []))

    def find_similar(self, name: str) -> list[str]:
        """Return every column whose name equals `name` apart from letter case and spacing."""
        return list(self._names_by_key.get(normalize_name(name), []))

    def _add_name(self, name: str) -> None:
        matches = self._names_by_key.setdefault(normalize_name(name), [])
        if name not in matches:
            matches.append(name)
            self.names.append(name)

    def resolve_name(self, name: str, key: str) -> str:
        """Return the column that `name` means, or record an error under the option `key`."""
        matches = self.find_matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            remedy = f"It could be {format_list(matches)}: spell it exactly."
        else:
            remedy = suggest_name(name, self.names)
        self.problems.append(f"{key}: {self.source} has no column {name!r}. {remedy}")
        return name

    def resolve_names(self, names: Iterable[str], key: str) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(self.resolve_name(name, key) for name in self._rejoin_names(list(names)))
        )

    def _rejoin_names(self, parts: list[str]) -> Iterator[str]:
        """Undo the splitting of a comma-separated list where a column's own name has commas."""
        max_parts = max(name.count(",") for name in self.names) + 1
        while parts:
            sizes = (
                range(2, min(max_parts, len(parts)) + 1) if not self.find_matches(parts[0]) else ()
            )
            size = next((n for n in sizes if self.find_matches(",".join(parts[:n]))), 1)
            yield ",".join(parts[:size])
            del parts[:size]

    def resolve_operation(self, operation: HeaderOperation, key: str) -> HeaderOperation:
        """Return `operation` with resolved column names, and register its output column."""
        header = self.resolve_name(operation.header, key)
        argument = operation.argument
        if isinstance(argument, str):
            argument = self.resolve_name(argument, f"{key}.{operation.verb}")
        output = header if operation.output == operation.header else operation.output
        if output != header and output in self.names:
            self.problems.append(f"{key}.as: a column {output!r} exists. Choose a new name.")
        self._add_name(output)
        return HeaderOperation(header, operation.verb, argument, output)

    def raise_errors(self) -> None:
        """Raise InputError if any name could not be resolved."""
        if self.problems:
            raise InputError(*dict.fromkeys(self.problems))
