import gc
import weakref
from threading import Barrier, get_ident

from stbridge.core.thread_pool import get_thread_count, map_threads, use_thread_count
from stbridge.r_adapter import dispatch


def create_garbage_cycle():
    def do_nothing():
        pass

    do_nothing.itself = do_nothing
    return weakref.ref(do_nothing)


def test_worker_threads_skip_earlier_garbage_and_a_call_leaves_none():
    gc.disable()
    try:
        earlier = create_garbage_cycle()
        with dispatch._freeze_existing_objects():
            list(map_threads(gc.collect, [2]))
            assert earlier() is not None
            created_in_call = create_garbage_cycle()
        assert created_in_call() is None
        gc.collect()
        assert earlier() is None
    finally:
        gc.enable()


def test_thread_count_sets_the_number_of_concurrent_workers():
    default_count = get_thread_count()
    barrier = Barrier(3, timeout=10)
    with use_thread_count(3):
        assert sorted(map_threads(lambda _: barrier.wait(), range(3))) == [0, 1, 2]
    with use_thread_count(1):
        assert len(set(map_threads(lambda _: get_ident(), range(20)))) == 1
    assert get_thread_count() == default_count
