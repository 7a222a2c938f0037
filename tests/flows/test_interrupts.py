import subprocess
import sys

# The interrupt comes just as the import machinery has taken its lock to forget a module's own.
UNLUCKY = """
import _imp, _thread, functools, importlib, operator, signal, time
from rankgate.flows.interrupts import outside_import_locks

signal.signal(signal.SIGINT, signal.default_int_handler)
with outside_import_locks():
    own, acquire = importlib._bootstrap._get_module_lock("any"), _imp.acquire_lock
    steps = map(operator.call, [acquire, _thread.interrupt_main])
    _imp.acquire_lock = functools.partial(list, steps)
    try:
        del own
        time.sleep(20)
    except KeyboardInterrupt:
        print("interrupted")
    _imp.acquire_lock = acquire
print(_imp.lock_held(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""


def test_an_interrupt_during_an_import_arrives_and_leaves_no_lock_held():
    output = subprocess.check_output([sys.executable, "-c", UNLUCKY], text=True)
    assert output.split() == ["interrupted", "False", "True"]
