"""Unpacks only the start of an LZ4 block. The lz4 package can only unpack it all, which is slow in a large library.

A block is a series of sequences. Each adds some bytes as they are, and then repeats earlier output:

    token  [more literal length]  literals  distance (2 bytes)  [more match length]

The token's high four bits are the number of literals, and its low four bits the length of the match, less 4.
"""

import io

_SHORTEST_MATCH = 4
_LENGTH_GOES_ON = 15  # the largest four-bit length, which means that more length bytes follow


def unpack_head(block: bytes, size: int) -> bytes:
    """Unpack the first `size` bytes. The result is shorter if the block ends first, or is damaged."""
    stream = io.BytesIO(block)
    output = bytearray()
    while len(output) < size:
        token = stream.read(1)
        if not token:
            break
        literal_count, match_length = divmod(token[0], 16)  # the high and the low four bits
        output += stream.read(_whole_length(literal_count, stream))

        distance = int.from_bytes(stream.read(2), "little")
        if not 0 < distance <= len(output):  # the last sequence, which has no match, or a damaged block
            break
        length = _whole_length(match_length, stream) + _SHORTEST_MATCH
        # One byte at a time, since a match may run on into the bytes that it adds.
        for _ in range(min(length, size)):
            output.append(output[-distance])
    return bytes(output[:size])


def _whole_length(length: int, stream: io.BytesIO) -> int:
    """Extend a four-bit length. If it is 15, the next bytes are added to it, through the first that is below 255."""
    if length < _LENGTH_GOES_ON:
        return length
    while True:
        more = int.from_bytes(stream.read(1))
        length += more
        if more < 255:
            return length
