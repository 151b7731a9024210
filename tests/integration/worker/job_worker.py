"""Handlers that do as an entry's fields say, and record their calls in Redis."""

import json
import multiprocessing
import os
import signal
import time

from redis import Redis

from streamherd.worker import Worker

redis = Redis.from_url(os.environ["REDIS_URL"], protocol=2)
app, concurrent, once, blocking = Worker(), Worker(), Worker(), Worker()


def work(message):
    call = json.dumps([int(message.fields[b"n"]), message.attempt, os.environ["CONSUMER_NAME"]])
    redis.rpush("started", call)
    while b"until" in message.fields and not redis.exists(message.fields[b"until"]):
        time.sleep(0.01)
    time.sleep(float(message.fields.get(b"seconds", 0)))
    if b"fork" in message.fields:
        forking = multiprocessing.get_context("fork")
        running = forking.Semaphore(0)
        child = forking.Process(target=lambda: (running.release(), time.sleep(60)))
        child.start()
        running.acquire()
        child.terminate()
        child.join()
    if b"poison" in message.fields:
        os.kill(os.getpid(), signal.SIGKILL)
    redis.rpush("finished", call)


app.handler(work)
concurrent.handler(work, concurrency=10)
once.handler(work, idempotency_key="n")


@blocking.handler
async def block_the_loop(message):
    work(message)
