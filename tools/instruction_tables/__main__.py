"""Bring the tables up to date."""

from instruction_tables import pages
from tpuhal import files

for path, text in pages().items():
    files.write_bytes(path, text.encode())
