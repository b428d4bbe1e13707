# Scripts that a standby could get wrong. `lib` is an installed module, and `ahead` says that it must
# have been imported ahead.
prints:
  ahead: true
  lib: |
    import sys
    print('loading', file=sys.stderr)
  script: |
    print(1)
    import lib
    print(2)
variable:
  ahead: true
  lib: |
    import os
    A = os.getenv('A')
    os.environ['B'] = 'set'
  script: |
    import os
    os.environ['A'] = 'x'
    print(os.getenv('B'))
    import lib
    print(lib.A, os.getenv('B'))
attempt:
  ahead: true
  lib: |
    import os
    A = os.environ['GANGRUN_ATTEMPT']
  script: |
    import lib
    print(lib.A)
variable_by_attempt:
  ahead: false
  lib: |
    import os
    A = os.getenv('A')
  script: |
    import os
    os.environ['A'] = os.environ['GANGRUN_ATTEMPT']
    import lib
    print(lib.A)
seeded_before:
  ahead: false
  lib: |
    import random
    X = random.random()
  script: |
    import random
    random.seed(1)
    import lib
    print(lib.X, random.random())
seeded_by_import:
  ahead: true
  lib: |
    import random
    random.seed(2)
  script: |
    import lib, random
    print(random.random())
stub:
  ahead: false
  lib: |
    try:
        import fast
    except ImportError:
        fast = None
  script: |
    import sys, types
    sys.modules['fast'] = types.SimpleNamespace()
    import lib
    print(lib.fast)
patch:
  ahead: false
  lib: |
    from json import dumps
  script: |
    import json
    json.dumps = repr
    import lib
    print(lib.dumps(None))
path:
  ahead: true
  lib: |
    import sys
    sys.path.append('/added')
    FIRST = sys.path[0]
  script: |
    import sys
    sys.path.insert(0, '/mine')
    print('lib' in sys.modules)
    import lib
    print(lib.FIRST, sys.path[-1])
plugin:
  ahead: false
  lib: |
    import own
    X = own.X
  script: |
    import lib
    print(lib.X)
exit_handlers:
  ahead: true
  lib: |
    import atexit
    atexit.register(print, 'lib')
  script: |
    import atexit
    atexit.register(print, 'before')
    import lib
    atexit.register(print, 'after')
logging:
  ahead: true
  lib: |
    import logging, warnings
    logging.getLogger('lib').info('hello')
    warnings.warn('old')
  script: |
    import logging, warnings
    logging.basicConfig(level=20)
    warnings.simplefilter('ignore')
    import lib
root_logger:
  ahead: true
  lib: |
    import logging
    logging.basicConfig(format='lib %(message)s')
  script: |
    import logging
    logging.basicConfig(format='own %(message)s')
    import lib
    logging.error('x')
process:
  ahead: true
  lib: |
    def fail():
        1 / 0
  script: |
    import lib, os, sys, threading, traceback
    print(__name__, sys.argv, open('/proc/self/cmdline').read(), sys.stdin.read(), threading.active_count())
    print(os.sched_getscheduler(0), open('/proc/self/oom_score_adj').read(), 'GANGRUN_WARM' in os.environ)
    try:
        lib.fail()
    except Exception:
        traceback.print_exc()
        traceback.print_stack()
children:
  ahead: true
  lib: |
    print('lib')
    X = 3
  script: |
    import lib, multiprocessing, sys, time
    def work(pipe):
        pipe.send(lib.X)
        time.sleep(600)
    if __name__ == '__main__':
        spawn = multiprocessing.get_context('spawn')
        near, far = spawn.Pipe()
        spawn.Process(target=work, args=[far], daemon=True).start()
        print(near.recv())
configured_between_imports:
  ahead: false
  lib: |
    import yaml
    X = yaml.SafeLoader.yaml_constructors.get('!x')
  script: |
    import yaml
    def prepare():
        yaml.SafeLoader.add_constructor('!x', int)
    prepare()
    import lib
    print(lib.X)
configured_elsewhere:
  ahead: true
  lib: |
    X = 1
  script: |
    import yaml
    yaml.SafeLoader.add_constructor('!x', int)
    import lib
argument_added:
  ahead: false
  lib: |
    import sys
    X = '--fast' in sys.argv
  script: |
    import sys
    sys.argv.append('--fast')
    import lib
    print(lib.X)
logger_silenced:
  ahead: false
  lib: |
    import logging
    logging.getLogger('lib').warning('noise')
  script: |
    import logging
    logging.getLogger('lib').setLevel('ERROR')
    import lib
conditional:
  ahead: false
  lib: |
    import string
    string.digits = 'patched'
  script: |
    import os, string
    if not os.path.exists('restarted'):
        import lib
    print(string.digits)
    import lib
empties_its_scratch_folder:
  ahead: false
  lib: |
    import os, shutil
    shutil.rmtree('scratch', ignore_errors=True)
    os.mkdir('scratch')
  script: |
    import lib
starts_a_thread:
  ahead: false
  lib: |
    import threading
    threading.Thread(target=threading.Event().wait, daemon=True).start()
  script: |
    import lib
deprecated:
  ahead: true
  lib: |
    import warnings
    warnings.warn('old', DeprecationWarning)
  script: |
    import lib
web_server:
  ahead: true
  lib: |
    import wsgiref.simple_server
  script: |
    import os
    os.environ['NEW'] = os.urandom(8).hex()
    import lib
    os.environ['LATER'] = 'x'
    copy = lib.wsgiref.handlers.BaseHandler.os_environ
    print(copy['NEW'] == os.environ['NEW'], 'LATER' in copy, copy['GANGRUN_ATTEMPT'])
web_server_first:
  ahead: true
  lib: |
    import wsgiref.simple_server
  script: |
    from wsgiref.simple_server import ServerHandler
    print(ServerHandler.os_environ['GANGRUN_ATTEMPT'])
    import lib
