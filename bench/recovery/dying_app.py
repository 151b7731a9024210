"""The same work in a library worker, with every default."""

from dying import work  # type: ignore[import-not-found]  # In its pod, that file lies beside this one.

from streamherd.worker import Message, Worker

app = Worker()


@app.handler
def handle(message: Message) -> None:
    work(message.fields[b"id"])
