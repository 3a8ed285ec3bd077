"""Identify a file's format from its leading bytes."""

import re
from enum import Enum

SIGNATURE_BYTES = 512
"""The number of leading bytes that `detect_format` needs."""


class FileFormat(Enum):
    """Each value is the format's name in messages. `Source.open` reads those up to `SAS_XPORT`."""

    TEXT = "delimited text"
    GZIP = "gzip"
    ZIP = "zip"
    OLE = "Excel 97"
    PARQUET = "Parquet"
    STATA = "Stata"
    SPSS = "SPSS"
    SPSS_PORTABLE = "SPSS portable"
    SAS = "SAS"
    SAS_XPORT = "SAS transport"
    SAS_CPORT = "SAS CPORT"
    SAS_CATALOG = "SAS catalog"
    PDF = "PDF"
    SQLITE = "SQLite"
    DUCKDB = "DuckDB"
    ACCESS = "Microsoft Access"
    PICKLE = "Python pickle"
    RDS = "R RDS"
    RDATA = "RData"
    FEATHER = "Feather (Arrow IPC)"
    AVRO = "Avro"
    ORC = "ORC"
    HDF5 = "HDF5"
    NUMPY = "NumPy array"
    MATLAB = "MATLAB"
    PNG = "PNG image"
    JPEG = "JPEG image"
    SEVEN_ZIP = "7z"
    RAR = "RAR"
    TAR = "tar"
    BZIP2 = "bzip2"
    XZ = "xz"
    ZSTANDARD = "Zstandard"


ARCHIVE_FORMATS = frozenset(
    FileFormat[name]
    for name in ("GZIP", "ZIP", "SEVEN_ZIP", "RAR", "TAR", "BZIP2", "XZ", "ZSTANDARD")
)

_SIGNATURES = {
    FileFormat.GZIP: rb"\x1f\x8b",
    FileFormat.ZIP: rb"PK(\x03\x04|\x05\x06)",
    FileFormat.OLE: rb"\xd0\xcf\x11\xe0",
    FileFormat.PARQUET: rb"PAR1",
    FileFormat.STATA: rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    FileFormat.SPSS: rb"\$FL[23]",
    FileFormat.SPSS_PORTABLE: rb".{40}ASCII SPSS PORT FILE",
    FileFormat.SAS: rb"\x00{12}\xc2\xea\x81\x60",
    FileFormat.SAS_XPORT: rb"HEADER RECORD\*{7}LIB",
    FileFormat.SAS_CPORT: rb"\*\*COMPRESSED\*\* ",
    FileFormat.SAS_CATALOG: rb"\x00{12}\xc2\xea\x81\x63",
    FileFormat.PDF: rb"%PDF-",
    FileFormat.SQLITE: rb"SQLite format 3\x00",
    FileFormat.DUCKDB: rb".{8}DUCK.\x00\x00",
    FileFormat.ACCESS: rb"\x00\x01\x00\x00Standard (Jet|ACE) DB",
    FileFormat.PICKLE: rb"\x80[\x02-\x05]",
    FileFormat.RDS: rb"X\n\x00\x00\x00[\x02\x03]",
    FileFormat.RDATA: rb"RDX[23]\nX\n",
    FileFormat.FEATHER: rb"ARROW1\x00\x00|FEA1\x00|\xff{4}",
    FileFormat.AVRO: rb"Obj\x01",
    FileFormat.ORC: rb"ORC.{0,16}[\x00-\x08]",
    FileFormat.HDF5: rb"\x89HDF",
    FileFormat.NUMPY: rb"\x93NUMPY",
    FileFormat.MATLAB: rb"MATLAB \d\.\d MAT-file",
    FileFormat.PNG: rb"\x89PNG",
    FileFormat.JPEG: rb"\xff\xd8\xff",
    FileFormat.SEVEN_ZIP: rb"7z\xbc\xaf\x27\x1c",
    FileFormat.RAR: rb"Rar!\x1a\x07",
    FileFormat.TAR: rb".{257}ustar(\x00|  \x00)",
    FileFormat.BZIP2: rb"BZh\d1AY&SY",
    FileFormat.XZ: rb"\xfd7zXZ\x00",
    FileFormat.ZSTANDARD: rb"\x28\xb5\x2f\xfd",
}


def detect_format(head: bytes) -> FileFormat:
    """Return the format whose signature `head` starts with, or `TEXT` if there is none."""
    for file_format, pattern in _SIGNATURES.items():
        if re.match(pattern, head, re.DOTALL):
            return file_format
    return FileFormat.TEXT
