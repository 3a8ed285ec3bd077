"""The files of a results directory."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fairlab.reporting.csv_writer import encode_frame
from fairlab.reporting.html import render_report, strip_directory
from fairlab.reporting.images import render_plots
from fairlab.reporting.output_directory import MANIFEST, MANIFEST_FORMAT, OutputDirectory
from fairlab.reporting.result import Result

FORMAT_VERSION = 1


def write_results(result: Result, destination: OutputDirectory) -> Path:
    """Build every file in memory, write them atomically, and return their directory."""
    images = render_plots(result.plots)
    files = {f"{name}.csv": encode_frame(table) for name, table in result.tables.items()}
    files |= {f"{name}.png": image for name, image in images.items()}
    if result.model is not None:
        files["model.json"] = encode_json(result.model.to_json())
    files |= {f"{name}.json": encode_json(value) for name, value in result.documents.items()}
    files["options.json"] = encode_json(result.options)
    files["report.html"] = render_report(result, images).encode()

    record = result.data
    inputs = [result.options, record.checksum, result.details.get("model_checksum")]
    experiment = _compute_sha256(
        json.dumps([*inputs, result.versions["fairlab"]], sort_keys=True).encode()
    )
    manifest = {
        "format": MANIFEST_FORMAT,
        "format_version": FORMAT_VERSION,
        "task": result.options["task"],
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "experiment": experiment,
        "versions": result.versions,
        "source": strip_directory(record.source),
        "checksum": record.checksum,
        "rows_read": record.rows_read,
        "rows_used": record.rows_used,
        "dropped": record.dropped,
        "group_sizes": record.group_sizes,
        "inferred": record.inferred,
        "notes": record.notes,
        "target_note": record.target_note,
        "omitted_columns": [
            {"name": column.name, "reason": column.reason} for column in record.omitted_columns
        ],
        "finding": result.finding,
        "details": result.details,
        "files": {name: _compute_sha256(content) for name, content in files.items()},
    }
    return destination.write_files({**files, MANIFEST: encode_json(manifest)}, experiment)


def encode_json(value: Any) -> bytes:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    return f"{text}\n".encode(errors="backslashreplace")


def _compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
