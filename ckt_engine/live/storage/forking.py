"""A lock that no fork can inherit while another thread holds it."""

import os
import threading

memory_lock = threading.Lock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=memory_lock.acquire,
        after_in_parent=memory_lock.release,
        after_in_child=memory_lock.release,
    )
