"""Signed deliveries, as GitHub and Standard Webhooks send them."""

import base64
import hmac
import json
import time

import httpx2

SECRET = "a-scripted-secret-0a1b2c3d4e5f"
ISSUES = """
[triggers.issues]
webhook = "github"
secret_env = "HOOK_SECRET"
events = ["issues.opened"]
task = "Triage this issue."
"""


def opened(number, **more):
    return json.dumps({"action": "opened", "issue": {"number": number}, **more}).encode()


def github_headers(body, event="issues", secret=SECRET, delivery="72d3162e"):
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": delivery,
        "X-Hub-Signature-256": f"sha256={signature}",
    }


def generic_headers(body, name, secret=SECRET, age=0):
    sent = int(time.time()) - age
    signature = hmac.digest(secret.encode(), f"{name}.{sent}.".encode() + body, "sha256")
    return {
        "webhook-id": name,
        "webhook-timestamp": str(sent),
        "webhook-signature": f"v1,b2xk v1,{base64.b64encode(signature).decode()}",
    }


def hook_url(link, fleet="fleet", trigger="issues"):
    """`link` is the one that `remit serve` printed."""
    return str(httpx2.URL(link).copy_with(path=f"/hooks/{fleet}/{trigger}", query=None))


def deliver(url, body, **options):
    headers = github_headers(body, **options)
    return httpx2.post(url, content=body, headers=headers, timeout=120, trust_env=False)
