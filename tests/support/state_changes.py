"""Ways in which a number that a function reads can change between calls.

Each case is a small program. It defines `read()`, which gives 1, and `change()`, after which that gives 5. A case has
three parts, with `|` between them: what to set up, the expression to read, and the change. `¶` is a line break.
"""

PRELUDE = """
import argparse, array, builtins, collections, configparser, contextlib, contextvars, copy, ctypes, dataclasses
import datetime, decimal, enum, fractions, functools, importlib, itertools, json, logging, math, operator, os, pathlib
import pickle, queue, random, re, string, sys, threading, types, typing, weakref
import numpy as np, pandas as pd, scipy.sparse, scipy.stats, scipy.interpolate
from sklearn.preprocessing import StandardScaler
import autograd_mini as ag, nn
NS = types.SimpleNamespace
class Box:
    def __init__(self, k=1.0): self.k = k
def module(name, text=""):
    sys.modules[name] = made = types.ModuleType(name)
    exec(text, vars(made))
    return made
"""

VARIABLES = """
k = 1.0 | k | k = 5.0
k = 1 | k | k = 5
k = True | 1 if k else 5 | k = False
k = None | k or 1 | k = 5
k = "a" | len(k) | k = "aaaaa"
k = b"a" | len(k) | k = b"aaaaa"
k = 0.0 | 3 - 2 * math.copysign(1, k) | k = -0.0
k = 1 | 1 if type(k) is int else 5 | k = 1.0
k = (200,) | 1 if isinstance(k[0], int) else 5 | k = (200.0,)
k = [1] | 1 if isinstance(k[0], int) else 5 | k[0] = True and 1.0
k = 1 + 0j | k.real | k = 5 + 0j
k = range(1) | len(k) | k = range(5)
k = slice(1) | len("abcde"[k]) | k = slice(5)
k = frozenset([1]) | sum(k) | k = frozenset([5])
k = np.float32(1) | float(k) | k = np.float32(5)
k = np.dtype("i1") | k.itemsize | k = np.dtype("S5")
k = np.abs | k(-1.0) | k = lambda x: 5
k = abs | k(-1) | k = lambda x: 5
pass | abs(-1) | abs = lambda x: 5
builtins.case_k = 1 | case_k | builtins.case_k = 5
k = 1.0 | globals()["k"] | k = 5.0
k1 = 1.0 | globals()[f"k{1}"] | k1 = 5.0
pass | globals().get("late", 1) | late = 5
k = 1.0 | eval("k") | k = 5.0
k = 1.0 | sum(k for _ in [0]) | k = 5.0
k = 1.0 | (lambda: k)() | k = 5.0
def make():¶ k = 1¶ def get(): return k¶ def put():¶  nonlocal k; k = 5¶ return get, put¶get, put = make() | get() | put()
def f(k=1): return k | f() | f.__defaults__ = (5,)
def f(*, k=1): return k | f() | f.__kwdefaults__["k"] = 5
def f(k=[1]): return k[0] | f() | f.__defaults__[0][0] = 5
def f(k=np.ones(1)): return k[0] | f() | f.__defaults__[0][0] = 5
def f(): return 1 | f() | f.__code__ = (lambda: 5).__code__
def f(): return f.k¶f.k = 1 | f() | f.k = 5
def f(): return getattr(f, "k", 1) | f() | f.k = 5
k = 1¶def g(): yield k | next(g()) | k = 5
k = 1¶@contextlib.contextmanager¶def g(): yield k¶def f():¶ with g() as x: return x | f() | k = 5
m = module("case_a", "k = 1") | m.k | m.k = 5
m = module("case_b", "k = 1\\ndef f(): return k") | m.f() | m.k = 5
m = module("case_c") | getattr(m, "k", 1) | m.k = 5
m = module("case_d", "k = 1")¶def f():¶ import case_d¶ return case_d.k | f() | m.k = 5
m = module("case_e", "k = 1")¶def f():¶ from case_e import k¶ return k | f() | m.k = 5
m = module("case_f", "k = 1") | sys.modules["case_f"].k | m.k = 5
m = module("case_g", "k = 1") | importlib.import_module("case_g").k | m.k = 5
m = module("case_h", "k = 1\\ndef __getattr__(name): return k if name == 'anything' else object().missing") | m.anything | m.k = 5
module("case_i", "k = 1")¶def f():¶ import case_i¶ return case_i.k | f() | module("case_i", "k = 5")
math.case_k = 1 | math.case_k | math.case_k = 5
"""

CONTAINERS = """
c = [1] | c[0] | c[0] = 5
c = [1] | len(c) | c += [1] * 4
c = [[1]] | c[0][0] | c[0][0] = 5
c = ([1],) | c[0][0] | c[0][0] = 5
c = [1, 5] | c[0] | c.reverse()
c = {"a": 1} | c["a"] | c["a"] = 5
c = {} | c.get("a", 1) | c["a"] = 5
c = {"a": 1, "b": 5} | next(iter(c.values())) | c["a"] = c.pop("a")
c = {1: 0} | next(iter(c)) | c.clear(); c[5] = 0
c = {1} | sum(c) | c.add(4)
c = {"a": 1}¶get = c.get | get("a") | c["a"] = 5
c = {"a": 1}¶v = c.values() | sum(v) | c["a"] = 5
c = {"a": 1}¶v = types.MappingProxyType(c) | v["a"] | c["a"] = 5
c = collections.deque([1], 1) | c[0] | c.append(5)
c = collections.OrderedDict(a=1, b=5) | next(iter(c.values())) | c.move_to_end("a")
c = collections.defaultdict(int, a=1) | c["a"] | c["a"] = 5
c = collections.Counter("a") | c["a"] | c.update("aaaa")
c = collections.ChainMap({}, {"a": 1}) | c["a"] | c["a"] = 5
c = collections.UserDict(a=1) | c["a"] | c["a"] = 5
c = collections.UserList([np.ones(1)]) | c[0][0] | c[0][0] = 5
c = collections.namedtuple("P", "k")([1]) | c.k[0] | c.k[0] = 5
class D(dict):¶ def __missing__(self, key): return self.k¶c = D(); c.k = 1 | c["a"] | c.k = 5
class D(dict): __getattr__ = dict.__getitem__¶c = D(k=1) | c.k | c["k"] = 5
class L(list): pass¶c = L([1]) | c[0] | c[0] = 5
c = bytearray([1]) | c[0] | c[0] = 5
c = array.array("d", [1]) | c[0] | c[0] = 5
b = bytearray([1])¶c = memoryview(b) | c[0] | b[0] = 5
c = dict.fromkeys(range(1000), 1) | c[7] | c[7] = 5
c = dict.fromkeys(range(1000), 1) | c.get("a", 1) | c["a"] = 5
c = dict.fromkeys(range(1000), 1) | len(c) - 999 | c.update(a=1, b=1, c=1, d=1)
c = dict.fromkeys(range(1000), 1) | max(c.values()) | c[7] = 5
c = dict.fromkeys(range(1000), 1) | max({**c}.values()) | c[7] = 5
c = set(range(1000)) | 1 if 7 in c else 5 | c.remove(7)
c = [1] * 1000 | c[-1] | c.append(5)
c = [1] * 1000 | c[3] * max(c) | c[7] = 5
c = [1] * 1000 | np.max(c) | c[7] = 5
c = [1] * 1000 | max([0] + c) | c[7] = 5
c = [1] * 1000 | max(c[5:9]) | c[7] = 5
c = [np.ones(1) for _ in range(300)] | c[7][0] | c[7][0] = 5
c = [Box() for _ in range(300)] | c[7].k | c[7].k = 5
a, b = Box(), Box()¶c = [a] | 1 if a in c else 5 | c[0] = b
a, b = Box(), Box() | 5 if a is b else 1 | b = a
a, b = Box(), Box() | 5 if a == b else 1 | b = a
a, b = Box(), Box()¶c = {a: 1, b: 5} | c[a] | a = b
a, b = Box(), Box()¶c = {id(a): 1, id(b): 5} | c[id(a)] | a = b
"""

OBJECTS = """
o = Box() | o.k | o.k = 5
o = Box() | o.k | o = Box(5)
o = Box(Box()) | o.k.k | o.k.k = 5
o = Box() | getattr(o, "z", 1) | o.z = 5
o = Box() | getattr(o, "z", 1) | del o.k; o.z = 5
o = Box() | 5 if hasattr(o, "z") else 1 | o.z = 0
o = Box() | vars(o)["k"] | o.k = 5
o = Box() | sum(o.__dict__.values()) | o.z = 4
o = Box() | operator.attrgetter("k")(o) | o.k = 5
o = Box()¶get = operator.attrgetter("k") | get(o) | o.k = 5
o = Box()¶get = functools.partial(getattr, o, "k") | get() | o.k = 5
o = Box() | float("{0.k}".format(o)) | o.k = 5
o = Box() | sum(copy.copy(o).__dict__.values()) | o.k = 5
o = Box(1) | len(pickle.dumps(NS(**vars(o)))) // 250 * 4 + 1 | o.k = 2**1600
o = Box()¶def f():¶ match o:¶  case Box(k=x): return x | f() | o.k = 5
class C: k = 1 | C.k | C.k = 5
class C: k = 1¶o = C() | o.k | C.k = 5
class C: k = 1¶o = C() | o.k | o.k = 5
class C: k = 1¶class D(C): pass¶o = D() | o.k | D.k = 5
class C: k = z = 1¶o, p = C(), C(); o.z = 0; p.k = 5 | o.k | o = p
def g(): pass¶def f():¶ try: return g.k¶ except AttributeError: return 1 | f() | g.k = 5
o = NS(**{"lambda": 0, "k": 1}) | getattr(o, "k") | o.k = 5
o = Box()¶text = "{0.k}" | float(text.format(o)) | o.k = 5
c = dict.fromkeys(map(str, range(300)), 1)¶def f():¶ match c:¶  case {"3": k}: return k | f() | c["3"] = 5
class C:¶ @functools.cache¶ def f(self, n): return [n]¶o = C() | o.f(1)[0] * o.f(2)[0] // 2 | o.f(1)[0] = 5
@functools.lru_cache(4)¶def f(c=(1,)):¶ box = [1]¶ return lambda new=None: box.append(new) if new else box[-1] | f()() | f()(5)
class C: k = np.ones(1)¶o = C() | o.k[0] | C.k[0] = 5
class C:¶ def f(self): return 1¶o = C() | o.f() | C.f = lambda self: 5
class C:¶ def f(self): return 1¶o = C() | o.f() | o.f = lambda: 5
class C:¶ def __call__(self): return 1¶o = C() | o() | C.__call__ = lambda self: 5
class C:¶ def __float__(self): return self.k¶o = C(); o.k = 1.0 | float(o) | o.k = 5.0
class C:¶ def __array__(self, *a, **k): return np.array(self.k)¶o = C(); o.k = 1.0 | np.asarray(o) | o.k = 5.0
class C: k = 1¶class D: k = 5¶o = C() | o.k | o.__class__ = D
class C:¶ __slots__ = ("k",)¶o = C(); o.k = 1 | o.k | o.k = 5
class C:¶ __slots__ = ("k",)¶o = C() | getattr(o, "k", 1) | o.k = 5
class C:¶ def __init__(self): self.__k = 1¶ k = property(lambda self: self.__k)¶o = C() | o.k | o._C__k = 5
class C:¶ def __getattr__(self, name): return self.d[name]¶o = C(); o.d = {"k": 1} | o.k | o.d["k"] = 5
class C:¶ @classmethod¶ def f(cls): return cls.k¶ k = 1 | C.f() | C.k = 5
k = 1¶class C:¶ @staticmethod¶ def f(): return k | C.f() | k = 5
class C:¶ j = 1¶ @functools.cached_property¶ def k(self): return self.j¶o = C() | o.k | del o.k; o.j = 5
class G:¶ k = 1¶ def __get__(self, *a): return self.k¶g = G()¶class C: z = g¶o = C() | o.z | g.k = 5
class M(type): k = 1¶class C(metaclass=M): pass | C.k | M.k = 5
class C:¶ def f(self): return 1¶class D(C):¶ def f(self): return super().f()¶o = D() | o.f() | C.f = lambda self: 5
k = 1¶class C:¶ def __init__(self): self.z = k | C().z | k = 5
k = 1¶class C:¶ def __new__(cls): return k | C() | k = 5
class C:¶ def __init__(self, k=1): self.k = k | C().k | C.__init__.__defaults__ = (5,)
k = 1¶@dataclasses.dataclass¶class C:¶ z: int = 0¶ def __post_init__(self): self.z = k | C().z | k = 5
k = 1¶@dataclasses.dataclass¶class C:¶ z: int = dataclasses.field(default_factory=lambda: k) | C().z | k = 5
@dataclasses.dataclass¶class C:¶ k: int = 1¶o = C() | dataclasses.astuple(o)[0] | o.k = 5
o = dataclasses.make_dataclass("C", ["k"])(1) | o.k | o.k = 5
k = 1¶class C:¶ def __str__(self): return "a" * k¶o = C() | len(str(o)) | k = 5
class E(enum.Enum): a = 1; b = 5¶o = E.a | o.value | o = E.b
class E(enum.IntEnum): a = 1; b = 5¶o = E.a | int(o) | o = E.b
class E(enum.Enum): a = [1] | E.a.value[0] | E.a.value[0] = 5
class F(float): pass¶o = F(0); o.k = 1 | o.k | o.k = 5
class T(ag.Tensor): pass¶o = T(0.0); o.k = 1 | o.k | o.k = 5
o = Box()¶Box.f = lambda self: self.k¶f = o.f | f() | o.k = 5
o = Box()¶f = functools.partial(lambda o: o.k, o) | f() | o.k = 5
f = functools.partial(lambda k: k, k=1) | f() | f.keywords["k"] = 5
k = 1¶@functools.cache¶def f(): return k | f() | k = 5; f.cache_clear()
k = 1¶@functools.lru_cache(4)¶def f(): return k | f() | k = 5; f.cache_clear(); f()
@functools.lru_cache(4)¶def f(): return np.ones(1) | f()[0] | f()[0] = 5
@functools.singledispatch¶def f(x): return 1 | f(0) | f.register(int, lambda x: 5)
k = 1¶f = np.vectorize(lambda x: k) | f(0) | k = 5
c = [1]¶f = np.frompyfunc((lambda c: lambda x: c[0])(c), 1, 1) | f(0) | c[0] = 5
k = 1¶f = ag.jit(lambda: k) | f() | k = 5
k = 1.0¶op = ag.primitive(lambda x: x * k, None) | op(1.0) | k = 5.0
o = Box()¶r = weakref.ref(o) | r().k | o.k = 5
o = Box()¶r = weakref.ref(o) | 5 if r() is None else 1 | o = None
o = Box()¶r = weakref.proxy(o) | r.k | o.k = 5
o = Box()¶r = weakref.WeakValueDictionary(a=o) | r["a"].k | o.k = 5
o = Box()¶r = weakref.WeakKeyDictionary({o: 1}) | r[o] | r[o] = 5
v = contextvars.ContextVar("v", default=1) | v.get() | v.set(5)
v = contextvars.ContextVar("v") | v.get(1) | v.set(5)
v = contextvars.ContextVar("v", default=Box()) | v.get().k | v.get().k = 5
o = threading.local(); o.k = 1 | o.k | o.k = 5
o = threading.local() | getattr(o, "k", 1) | o.k = 5
o = threading.Event() | 5 if o.is_set() else 1 | o.set()
o = queue.Queue() | 1 + 4 * o.qsize() | o.put(0)
o = queue.SimpleQueue() | 1 + 4 * o.qsize() | o.put(0)
def g():¶ while True: yield k¶k = 1¶it = g() | next(it) | k = 5
it = itertools.repeat(1) | next(it) | it = itertools.repeat(5)
it = iter([1] * 99) | operator.length_hint(it) // 99 or 5 | next(it)
"""

LIBRARIES = """
a = np.ones(1) | a[0] | a[0] = 5
a = np.ones(1) | len(a) | a = np.ones(5)
a = np.ones(2)¶v = a[1:] | v[0] | a[1] = 5
a = np.ones(1) | float(a[0]) | a[0] = 5
a = np.ones(1, int) | sum([1] * a[0]) | a[0] = 5
a = np.array(["a"], "U5") | len(a[0]) | a[0] = "aaaaa"
a = np.array([Box()]) | a[0].k | a[0].k = 5
a = np.array([(1,)], [("k", "f8")]) | a["k"][0] | a["k"] = 5
a = np.ma.array([1.0, 4.0], mask=[0, 1]) | a.sum() | a.mask = False
a = np.ones(1).view(np.recarray) | a[0] | a[0] = 5
p = np.poly1d([1]) | p(2.0) | p = np.poly1d([5])
p = np.poly1d([1]) | p(2.0) | p[0] = 5
p = np.polynomial.Polynomial([1]) | p(2.0) | p.coef[0] = 5
s = pd.Series([1.0]) | s.sum() | s[0] = 5
d = pd.DataFrame({"k": [1.0]}) | d.k.to_numpy()[0] | d.loc[0, "k"] = 5
d = pd.DataFrame({"k": [1.0], "z": [5.0]}) | d["k"].iloc[0] | d.columns = ["z", "k"]
m = scipy.sparse.csr_matrix([[1.0]]) | m.toarray()[0, 0] | m.data *= 5
m = scipy.sparse.csr_array([[1.0]]) | m.sum() | m = 5 * m
d = scipy.stats.norm(1) | d.mean() | d = scipy.stats.norm(5)
f = scipy.interpolate.interp1d([0, 1], [1, 1]) | f(0.5) | f = scipy.interpolate.interp1d([0, 1], [5, 5])
f = scipy.interpolate.CubicSpline([0, 1], [1, 1]) | f(0.5) | f.c *= 5
s = StandardScaler().fit([[-1], [1]]) | s.transform([[1]])[0, 0] | s.fit([[-0.2], [0.2]])
q = fractions.Fraction(1) | float(q) | q = fractions.Fraction(5)
q = decimal.Decimal(1) | float(q) | q = decimal.Decimal(5)
t = datetime.timedelta(1) | t.days | t *= 5
t = datetime.date(2020, 1, 1) | t.day | t = t.replace(day=5)
p = pathlib.PurePath("a") | len(p.name) | p = pathlib.PurePath("aaaaa")
r = re.compile("a") | len(r.findall("abbbb")) | r = re.compile(".")
t = string.Template("a") | len(t.substitute()) | t.template = "aaaaa"
o = argparse.Namespace(k=1) | o.k | o.k = 5
o = configparser.ConfigParser(); o["a"] = {"k": "1"} | o.getint("a", "k") | o["a"]["k"] = "5"
o = {"k": 1} | json.loads(json.dumps(o))["k"] | o["k"] = 5
o = ctypes.c_double(1) | o.value | o.value = 5
lib = library("k = 1\\ndef f(): return k") | lib.f() | lib.k = 5
lib = library("c = {'k': 1}\\ndef f(): return c['k']") | lib.f() | lib.c["k"] = 5
lib = library("class C: k = 1\\ndef f(): return C.k") | lib.f() | lib.C.k = 5
lib = library("class C: pass\\no = C(); o.k = 1\\ndef f(): return o.k") | lib.f() | lib.o.k = 5
lib = library("def f(o): return o.k")¶o = Box() | lib.f(o) | o.k = 5
lib = library("def f(os): return os[0].k")¶o = Box() | lib.f([o]) | o.k = 5
lib = library("k = 1") | lib.k | lib.k = 5
t = ag.Tensor(1.0) | t.item() | t.data = 5
t = ag.Tensor(1.0) | 1 if t.requires_grad else 5 | t.requires_grad = False
t = ag.Tensor(1.0, "a") | len(t.name) | t.name = "aaaaa"
t = ag.Tensor(1.0); t.grad = 1 | t.grad | t.grad = 5
m = nn.Linear(1, 1); m.weight.data[:] = 1 | m([[1.0]]).item() | m.bias = ag.Tensor([4.0])
m = nn.Sequential(lambda x: x) | m(1.0) | m.layers.append(lambda x: 5 * x)
m = nn.Dropout(1) | 1 + 4 * m(np.ones(1))[0] | m.eval()
class M(nn.Module): pass¶m = M(); m.a, m.b = ag.Tensor(1.0), None | sum(p.item() for p in m.parameters()) | m.b = ag.Tensor(4.0)
o = nn.SGD([ag.Tensor(1.0)], 1) | o.lr | o.lr = 5
"""

CASES = [line for table in (VARIABLES, CONTAINERS, OBJECTS, LIBRARIES) for line in table.strip().splitlines()]


def library(text):
    """A module that seems to be installed."""
    import sys
    import types

    name = f"case_library_{abs(hash(text))}"
    sys.modules[name] = made = types.ModuleType(name)
    made.__file__ = f"/site-packages/{name}.py"
    exec(text, vars(made))
    return made


def build(case):
    """The function that reads, and the one that changes."""
    setup, read, change = case.replace("¶", "\n").split(" | ")
    scope = {"__name__": __name__, "library": library}
    exec(f"{PRELUDE}\n{setup}\ndef read(x): return x * ({read})", scope)
    return scope["read"], lambda: exec(change, scope)
