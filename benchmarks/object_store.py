"""Many small files and the store on an S3 server on loopback, which is made to answer late."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from benchmarks import logs
from benchmarks.logs import WORK
from benchmarks.measuring import ENVIRONMENT, RANKGATE, configured, measure, parser, run_cold
from rankgate.store import Location

DELAY_SECONDS = 0.025
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "none",
    "AWS_SECRET_ACCESS_KEY": "none",
    "AWS_EC2_METADATA_DISABLED": "true",
}
LENIENT = {"gate": {"min_users": 0, "volume": [0, 100]}}


@contextmanager
def late_server(requests: list[str]) -> Iterator[str]:
    """Gives the query that a URI needs to reach it."""
    s3 = DomainDispatcherApplication(create_backend_app)

    def answer(request: dict[str, Any], respond: Any) -> Any:
        requests.append(request["PATH_INFO"])
        time.sleep(DELAY_SECONDS)
        return s3(request, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, answer, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"?endpoint_override=127.0.0.1:{server.port}&scheme=http&region=us-east-1"
    finally:
        server.shutdown()


def main() -> None:
    log = logs.small_files(round(800_000 * parser(__doc__).parse_args().scale))
    files, requests = sorted(log.iterdir()), list[str]()
    print(f"{len(files):,} files on the local disk: {run_cold('local', log, **LENIENT)}")
    ENVIRONMENT.update(CREDENTIALS)
    os.environ.update(CREDENTIALS)
    with late_server(requests) as query:
        bucket = Location.of(f"s3://shop{query}&allow_bucket_creation=true")
        bucket.fs.create_dir(bucket.path)
        for file in files:
            (bucket / "logs" / file.name).write_bytes(file.read_bytes())
        (folder := WORK / "object-store").mkdir(exist_ok=True)
        places = {"log": {"path": f"s3://shop/logs{query}"}, "store": f"s3://shop/store{query}"}
        config = configured(folder, log, places | LENIENT)
        for name in ("A cold run", "An unchanged rerun"):
            requests.clear()
            measured = measure(RANKGATE, "run", config, "--json")
            print(f"{name}: {len(requests):,} requests, {measured}", flush=True)


if __name__ == "__main__":
    main()
