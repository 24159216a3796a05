"""A stable number for each id, which says nothing of the id's own rank."""

from hashlib import blake2b

import numpy as np
import pyarrow as pa

from fairsid.ragged import Array


def id_hashes(texts: pa.Array | pa.ChunkedArray) -> Array:
    """[texts] uniform uint64 values."""
    digests = (blake2b(text.encode(), digest_size=8).digest() for text in texts.to_pylist())
    return np.frombuffer(b"".join(digests), "<u8")


def tuning_users(hashes: Array) -> Array:
    """Whether a user's validation events are Part.TUNE. It never changes as the log grows."""
    return hashes % 2 == 0
