"""The part of GitHub's API that the action calls, with its paging, limits and permissions."""

from dataclasses import dataclass
from urllib.parse import unquote, urlencode

from tests.support.loopback import Loopback, Response

REPOSITORY = "acme/agents"
NUMBER = 7
TOKEN = "ghs_inventedForTheTests0123456789"
ACTIONS_BOT = "github-actions[bot]"
MOMENT = "2026-01-01T00:00:00Z"
LATER = "2026-01-02T00:00:00Z"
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
SECONDARY_LIMIT = error(403, "You have exceeded a secondary rate limit.", x_ratelimit_remaining=900)
"""It need not say how long to wait."""


class FakeGitHub(Loopback):
    def __init__(self, prefix=""):
        """GitHub Enterprise Server has the prefix `/api/v3`."""
        super().__init__()
        self.prefix, self.api_url = prefix, self.url + prefix
        self.comments, self.checks, self.statuses, self.pull = [], [], [], {}
        self._edited_at = {}
        self.login = ACTIONS_BOT
        """Whose token the action holds."""
        self.other_pulls = {}
        self.runs, self.reruns, self.issues = [], [], []
        self.writable = {"checks", "pull-requests", "statuses"}
        self.roles = {"maintainer": "write"}
        self.renamed = False
        """The repository then answers under its id, and its old name redirects there."""
        self._faults = []

    def comment(self, login, body, **fields):
        user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
        usual = {"created_at": MOMENT, "updated_at": MOMENT, "performed_via_github_app": None}
        number = len(self.comments) + 1
        usual["url"] = f"{self.api_url}/repos/{REPOSITORY}/issues/comments/{number}"
        self.comments.append(
            {"id": number, "node_id": f"IC_{number}", "user": user, "body": body} | usual | fields
        )
        return self.comments[-1]

    def edit(self, comment, body):
        comment |= {"body": body, "updated_at": LATER}
        self._edited_at[comment["node_id"]] = LATER

    def hide(self, comment):
        """This moves `updated_at` too, though it is no edit."""
        comment["updated_at"] = LATER

    def job(self, sha, name, status="completed", conclusion=None):
        """The check run of a workflow's job, which can have any name but no output."""
        self._add_check(
            {"name": name, "head_sha": sha, "status": status, "conclusion": conclusion}
            | {"external_id": "ca395085-040a-526b-2ce8-bdc85f692774", "output": {"text": None}},
            ACTIONS_BOT,
        )
        return self.checks[-1]

    def merge_box(self, sha, name, *, workflow_runs=1):
        """What a branch that requires `name` sees. None is "Expected", which blocks for ever.

        A check run made through the API joins the commit's first workflow run, and only the last is shown.
        """
        states = [each["state"] for each in self.statuses if (each["sha"], each["context"]) == (sha, name)][
            -1:
        ]
        if workflow_runs == 1:
            states += [run["conclusion"] for run in self._check_runs(sha, name)[:1]]
        return min(states, key=lambda state: state == "success", default=None)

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
            return self._graphql(request.json)
        if request.path == f"{self.prefix}/user":
            return NOT_ALLOWED if self.login.endswith("[bot]") else Response({"login": self.login})
        home = f"{self.prefix}/repos/{REPOSITORY}/"
        if self.renamed:
            old, home = home, f"{self.prefix}/repositories/1/"
            if request.path.startswith(old):
                moved = f"{self.url}{request.path.replace(old, home)}?{urlencode(request.query)}"
                return error(301 if request.method == "GET" else 307, "Moved", location=moved.rstrip("?"))
        match request.method, request.path.startswith(home) and request.path.removeprefix(home).split("/"):
            case "GET", ["pulls", number] if number == str(NUMBER):
                return Response(self.pull)
            case "GET", ["pulls", number] if int(number) in self.other_pulls:
                return Response(self.other_pulls[int(number)])
            case "GET", ["commits", _, "pulls"]:
                return Response([self.pull] if self.pull.get("merged_at") else [])
            case "GET", ["issues", number, "comments"] if number == str(NUMBER):
                return self._page(self.comments, request)
            case "POST", ["issues", number, "comments"] if number == str(NUMBER):
                return self._write_comment(request.json["body"])
            case "PATCH", ["issues", "comments", number]:
                return self._write_comment(request.json["body"], self.comments[int(number) - 1])
            case "GET", ["issues"]:
                found = [each for each in self.issues if each["user"]["login"] == request.query["creator"]]
                state = request.query.get("state", "open")
                return self._page([each for each in found if state in (each["state"], "all")], request)
            case "POST", ["issues"]:
                url = f"{self.api_url}/repos/{REPOSITORY}/issues/{(number := 100 + len(self.issues))}"
                usual = {"number": number, "url": url, "state": "open", "user": {"login": self.login}}
                self.issues.append(usual | request.json)
                return Response(self.issues[-1], 201)
            case "PATCH", ["issues", number]:
                self.issues[int(number) - 100] |= request.json
                return Response(self.issues[int(number) - 100])
            case "POST", ["check-runs"]:
                return self._create_check(request.json)
            case "POST", ["statuses", sha]:
                return self._create_status(sha, request.json)
            case "GET", ["commits", sha, "check-runs"]:
                runs = self._check_runs(sha, request.query.get("check_name"))
                runs = runs if request.query.get("filter") == "all" else runs[:1]
                return self._page(runs, request, "check_runs")
            case "GET", ["actions", "runs"]:
                runs = [run for run in self.runs if run["head_sha"] == request.query["head_sha"]]
                return self._page(runs, request, "workflow_runs")
            case "POST", ["actions", "runs", number, "rerun"]:
                [run] = (run for run in self.runs if run["id"] == int(number))
                if "actions" not in self.writable or run["status"] != "completed":
                    return NOT_ALLOWED
                self.reruns.append(run["id"])
                return Response(b"", 201)
            case "GET", ["collaborators", login, "permission"]:
                role = self.roles.get(unquote(login), "read")
                level = {"maintain": "write", "triage": "read"}.get(role, role)
                return Response({"permission": level, "role_name": role})
        return error(404, "Not Found")

    def _graphql(self, asked):
        if "viewer" in asked["query"]:
            return Response({"data": {"viewer": {"login": self.login}}})
        node = asked["variables"]["id"]
        if not any(comment["node_id"] == node for comment in self.comments):
            return Response({"data": {"node": None}, "errors": [{"type": "NOT_FOUND"}]})
        return Response({"data": {"node": {"lastEditedAt": self._edited_at.get(node)}}})

    def _check_runs(self, sha, name):
        return [
            run for run in reversed(self.checks) if run["head_sha"] == sha and name in (None, run["name"])
        ]

    def _create_status(self, sha, fields):
        if "statuses" not in self.writable:
            return NOT_ALLOWED
        description = fields.get("description", "")
        if len(description) > 140 or any(len(character.encode()) == 4 for character in description):
            return error(422, "Validation Failed")
        self.statuses.append(fields | {"id": len(self.statuses) + 1, "sha": sha})
        return Response(self.statuses[-1], 201)

    def _write_comment(self, body, existing=None):
        if "pull-requests" not in self.writable:
            return NOT_ALLOWED
        if len(body.encode()) > TEXT_BYTES:
            return error(422, "Body is too long")
        if existing is None:
            return Response(self.comment(self.login, body), 201)
        self.edit(existing, body)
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
        self._add_check(fields, self.login)
        return Response(self.checks[-1], 201)

    def _add_check(self, fields, login):
        number = len(self.checks) + 1
        added = {"id": number, "html_url": f"{self.url}/{REPOSITORY}/runs/{number}"}
        self.checks.append(
            {"external_id": "", "conclusion": None}
            | fields
            | added
            | {"app": {"slug": login.removesuffix("[bot]")}}
        )

    def _page(self, items, request, key=None):
        size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
        shown = items[size * (page - 1) : size * page]
        following = f"{self.url}{request.path}?{urlencode(request.query | {'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if len(items) > size * page else {}
        return Response({"total_count": len(items), key: shown} if key else shown, headers=headers)
