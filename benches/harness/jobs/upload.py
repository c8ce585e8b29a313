"""Makes a bucket on the server that the AWS variables name, and copies folders into it."""

import json
import os
import sys
from pathlib import Path

from minio import Minio


def main() -> None:
    job = json.loads(sys.argv[1])
    client = Minio(
        os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"),
        access_key=os.environ["AWS_ACCESS_KEY_ID"],
        secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        region=os.environ["AWS_REGION"],
        secure=False,
    )
    client.make_bucket(job["bucket"])
    for folder in map(Path, job["folders"]):
        for file in folder.iterdir():
            client.fput_object(job["bucket"], f"{folder.name}/{file.name}", str(file))


if __name__ == "__main__":
    main()
