"""Child processes that start in a blink, forked from a server that has done the slow imports."""

import multiprocessing


def start(target, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.preloaded"])
    child = context.Process(target=target, args=arguments)
    child.start()
    return child
