"""Print the signature that botocore gives a request: sigv4.py URL SECRET_KEY REQUEST_AS_JSON."""

import json
import re
import sys

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

url, secret, seen = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
signed = re.search(r"SignedHeaders=([^,]+)", seen["headers"]["authorization"])[1].split(";")
headers = {name: seen["headers"][name] for name in signed}
request = AWSRequest("POST", url, headers, bytes(seen["body"]))
request.context["timestamp"] = headers["x-amz-date"]
signer = SigV4Auth(Credentials("unused", secret), "aps", "us-east-1")
print(signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request))
