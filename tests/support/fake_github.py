"""The part of GitHub's API that the action calls, with its paging, limits and permissions."""

from dataclasses import dataclass
from urllib.parse import unquote

from tests.support.loopback import Loopback, Response

REPOSITORY = "acme/agents"
NUMBER = 7
TOKEN = "ghs_inventedForTheTests0123456789"
ACTIONS_BOT = "github-actions[bot]"
MOMENT = "2026-01-01T00:00:00Z"
TEXT_BYTES = 65_535


@dataclass
class Fault:
    method: str
    path_end: str
    response: Response | None
    times: int
    after_writing: bool


def error(status, message="Failed", **headers):
    return Response({"message": message}, status, {name.replace("_", "-"): v for name, v in headers.items()})


NOT_ALLOWED = error(403, "Resource not accessible by integration")


class FakeGitHub(Loopback):
    def __init__(self, prefix=""):
        """GitHub Enterprise Server has the prefix `/api/v3`."""
        super().__init__()
        self.prefix, self.api_url = prefix, self.url + prefix
        self.comments, self.checks, self.pull = [], [], {}
        self.login = ACTIONS_BOT
        """Whose token the action holds."""
        self.writable = {"checks", "pull-requests"}
        self.roles = {"maintainer": "write"}
        self._faults = []

    def comment(self, login, body, **fields):
        user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
        usual = {"created_at": MOMENT, "updated_at": MOMENT, "performed_via_github_app": None}
        self.comments.append({"id": len(self.comments) + 1, "user": user, "body": body} | usual | fields)
        return self.comments[-1]

    def fail(self, method, path_end, response, *, times=1, after_writing=False):
        """Answers the next matching requests with `response`. None drops the connection."""
        self._faults.append(Fault(method, path_end, response, times, after_writing))

    @property
    def posted(self):
        return [comment["body"] for comment in self.comments if comment["user"]["login"] == self.login]

    @property
    def conclusions(self):
        return [(check["name"], check["conclusion"]) for check in self.checks]

    def respond(self, request):
        for fault in self._faults:
            if (
                fault.times
                and fault.method in (request.method, "*")
                and request.path.endswith(fault.path_end)
            ):
                fault.times -= 1
                if fault.after_writing:
                    self._route(request)
                return fault.response
        return self._route(request)

    def _route(self, request):
        if request.headers.get("Authorization", "").split()[-1:] != [TOKEN]:
            return error(401, "Bad credentials")
        if request.path == self.prefix.removesuffix("/v3") + "/graphql":
            return Response({"data": {"viewer": {"login": self.login}}})
        if request.path == f"{self.prefix}/user":
            return NOT_ALLOWED if self.login.endswith("[bot]") else Response({"login": self.login})
        home = f"{self.prefix}/repos/{REPOSITORY}/"
        match request.method, request.path.startswith(home) and request.path.removeprefix(home).split("/"):
            case "GET", ["pulls", number] if number == str(NUMBER):
                return Response(self.pull)
            case "GET", ["issues", number, "comments"] if number == str(NUMBER):
                return Response(_page(self.comments, request))
            case "POST", ["issues", number, "comments"] if number == str(NUMBER):
                return self._write_comment(request.json["body"])
            case "PATCH", ["issues", "comments", number]:
                return self._write_comment(request.json["body"], self.comments[int(number) - 1])
            case "POST", ["check-runs"]:
                return self._create_check(request.json)
            case "GET", ["commits", sha, "check-runs"]:
                wanted = (sha, request.query["check_name"])
                runs = [run for run in reversed(self.checks) if (run["head_sha"], run["name"]) == wanted]
                runs = runs if request.query.get("filter") == "all" else runs[:1]
                return Response({"total_count": len(runs), "check_runs": _page(runs, request)})
            case "GET", ["collaborators", login, "permission"]:
                role = self.roles.get(unquote(login), "read")
                level = {"maintain": "write", "triage": "read"}.get(role, role)
                return Response({"permission": level, "role_name": role})
        return error(404, "Not Found")

    def _write_comment(self, body, existing=None):
        if "pull-requests" not in self.writable:
            return NOT_ALLOWED
        if len(body.encode()) > TEXT_BYTES:
            return error(422, "Body is too long")
        if existing is None:
            return Response(self.comment(self.login, body), 201)
        existing |= {"body": body, "updated_at": "2026-01-02T00:00:00Z"}
        return Response(existing)

    def _create_check(self, fields):
        if "checks" not in self.writable or not self.login.endswith("[bot]"):
            return NOT_ALLOWED
        output = fields["output"]
        notes = output.get("annotations", [])
        texts = [output["summary"], output.get("text", ""), *(note["message"] for note in notes)]
        if (
            len(notes) > 50
            or any(len(text.encode()) > TEXT_BYTES for text in texts)
            or any(len(titled.get("title", "")) > 255 for titled in (output, *notes))
        ):
            return error(422, "Validation Failed")
        number = len(self.checks) + 1
        self.checks.append(fields | {"id": number, "html_url": f"{self.url}/{REPOSITORY}/runs/{number}"})
        return Response(self.checks[-1], 201)


def _page(items, request):
    size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
    return items[size * (page - 1) : size * page]
