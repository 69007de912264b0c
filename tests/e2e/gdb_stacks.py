"""Run by gdb: prints each thread's frames, root first, as one line of JSON."""

import json
import os

import gdb


def frames_of(thread):
    thread.switch()
    frame = gdb.newest_frame()
    while frame:
        # gdb deduces tail calls from DWARF. They are not on the stack.
        if frame.type() != gdb.TAILCALL_FRAME:
            library = os.path.basename(gdb.solib_name(frame.pc()) or "")
            yield {"name": frame.name(), "library": library}
        frame = frame.older()


gdb.execute("set backtrace past-main on")
print("stacks:", json.dumps([list(frames_of(thread))[::-1]
                             for thread in gdb.selected_inferior().threads()]))
