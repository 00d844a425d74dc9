#!/usr/bin/env python3
"""`slangc.py ARGUMENT... -o OUTPUT`, by the Slang that `tests/setup tools` installs."""

import ctypes
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "target/slang/slangpy"

slang = ctypes.CDLL(str(next(FOLDER.glob("libslang-compiler.so*"))))
slang.spCreateSession.restype = slang.spCreateCompileRequest.restype = ctypes.c_void_p
slang.spGetDiagnosticOutput.restype = ctypes.c_char_p

session = ctypes.c_void_p(slang.spCreateSession(None))
request = ctypes.c_void_p(slang.spCreateCompileRequest(session))
*arguments, _, output = sys.argv[1:]
words = (ctypes.c_char_p * len(arguments))(*map(str.encode, arguments))
understood = slang.spProcessCommandLineArguments(request, words, len(words)) >= 0
if not understood or slang.spCompile(request) < 0:
    sys.exit(slang.spGetDiagnosticOutput(request).decode())

# A COM object, whose fourth and fifth methods give its bytes and their number.
method = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)
blob = ctypes.POINTER(ctypes.POINTER(method))()
slang.spGetTargetCodeBlob(request, 0, ctypes.byref(blob))
Path(output).write_bytes(ctypes.string_at(blob[0][3](blob), blob[0][4](blob)))
