import subprocess
import sys

import pytest

UNLUCKY = """
import _imp, _thread, functools, importlib, operator, signal, sys, time, weakref
from rankgate.flows.interrupts import sure_interrupts

def just_as_the_import_lock_is_taken():
    own, acquire = importlib._bootstrap._get_module_lock("any"), _imp.acquire_lock
    steps = map(operator.call, [acquire, _thread.interrupt_main])
    _imp.acquire_lock = functools.partial(list, steps)
    del own  # its callback takes the lock
    _imp.acquire_lock = acquire

def in_a_finaliser():
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with sure_interrupts():
        globals()[sys.argv[1]]()
        time.sleep(20)
except KeyboardInterrupt:
    print("interrupted")
print(_imp.lock_held(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""


@pytest.mark.parametrize("when", ["just_as_the_import_lock_is_taken", "in_a_finaliser"])
def test_an_interrupt_arrives_and_leaves_no_lock_held(when):
    output = subprocess.check_output([sys.executable, "-c", UNLUCKY, when], text=True)
    assert output.split() == ["interrupted", "False", "True"]
