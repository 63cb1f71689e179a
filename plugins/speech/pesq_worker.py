"""Scores PESQ for the speech plugin, until its input ends.

A request is three int32 (the rate, 1 for wide band, and a length), then the clean and the scored
signal in float32. An answer is a line: a number, or "!" and a reason. One comes first, unasked.
"""

import os
import signal
import struct
import sys


def serve() -> None:
    # A cluster sends these to a job's every process, and the run must outlive them to save.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    # With -c, a pesq.py in the working directory would be run in place of the package.
    sys.path = [folder for folder in sys.path if folder]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def refuse(error: Exception) -> None:
        reason = error.args[0] if error.args else type(error).__name__
        text = reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
        print("!" + " ".join(text.split()), file=answers)

    try:
        import numpy
        from pesq import pesq
    except Exception as error:
        refuse(error)
        return
    print(0, file=answers)

    while header := sys.stdin.buffer.read(12):
        rate, wide, length = struct.unpack("=iii", header)
        clean, scored = numpy.frombuffer(sys.stdin.buffer.read(8 * length), "=f4").reshape(2, -1)
        try:
            print(pesq(rate, clean, scored, "wb" if wide else "nb"), file=answers)
        except Exception as error:
            refuse(error)


serve()
