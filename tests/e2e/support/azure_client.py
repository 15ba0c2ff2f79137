"""Azure's own client, for the tests. Each line of standard input is a call, and gets a line as its answer."""

import json
import sys

from azure.storage.blob import BlobServiceClient

service = BlobServiceClient.from_connection_string(sys.argv[1])
for line in sys.stdin:
    call, name, *arguments = json.loads(line)
    container = service.get_container_client(name)
    answer = None
    if call == "create":
        container.create_container()
    elif call == "put":
        container.upload_blob(arguments[0], bytes(arguments[1]), overwrite=True)
    elif call == "get":
        answer = list(container.download_blob(arguments[0]).readall())
    else:
        answer = sorted(container.list_blob_names())
    print(json.dumps(answer), flush=True)
