"""What the test server holds: issues, comments, pull requests and a real git repository."""

import base64
import os
import subprocess
from pathlib import Path

REPOSITORY = "acme/kernels"
ACTIONS = "github-actions[bot]"


class Refusal(Exception):
    """A status and a message."""


class Repository:
    """Each operation is the method named after its id in the description."""

    def __init__(self, git_folder):
        self.git_folder = git_folder
        self.login = ACTIONS
        self.filters_by_creator = True
        self.issues = []
        self.comments = []
        self.pulls = []

    def add_issue(self, title, body, login, **fields):
        if len(body) > 65_536 or len(title) > 256:
            raise Refusal(422, "Validation Failed")
        number = len(self.issues) + 1
        issue = {"id": number, "number": number, "title": title, "body": body, "state": "open", **fields}
        self.issues.append(issue | {"user": {"login": login}, "html_url": f"https://github.invalid/issues/{number}"})
        return self.issues[-1]

    def add_comment(self, number, body, login):
        if len(body) > 65_536:
            raise Refusal(422, "Validation Failed")
        identity = len(self.comments) + 1
        comment = {"id": identity, "issue_url": str(number), "body": body, "user": {"login": login}}
        self.comments.append(comment | {"html_url": f"https://github.invalid/comments/{identity}"})
        return self.comments[-1]

    def git(self, *arguments, stdin=b"", refusal=422):
        env = {**os.environ, "GIT_INDEX_FILE": str(Path(self.git_folder, "server-index"))}
        command = ["git", "-C", self.git_folder, *arguments]
        done = subprocess.run(command, input=stdin, env=env, capture_output=True, check=False)
        if done.returncode:
            raise Refusal(refusal, done.stderr.decode())
        return done.stdout.decode().strip()

    def perform(self, operation, values, query, body):
        if "repo" in values and f"{values.pop('owner')}/{values.pop('repo')}" != REPOSITORY:
            raise Refusal(404, "Not Found")
        query = {name: value for name, value in query.items() if name not in ("page", "per_page")}
        return getattr(self, operation.replace("/", "_").replace("-", "_"))(**values, **query, **(body or {}))

    def users_get_authenticated(self):
        if self.login.endswith("[bot]"):
            raise Refusal(403, "Resource not accessible by integration")
        return {"login": self.login}

    def repos_get(self):
        return {"default_branch": "main"}

    def issues_list_for_repo(self, creator, sort, direction, state="open"):
        assert (sort, direction) == ("created", "asc")
        issues = [issue for issue in self.issues if state in ("all", issue["state"])]
        return [issue for issue in issues if issue["user"]["login"] == creator or not self.filters_by_creator]

    def issues_create(self, title, body, labels):
        return self.add_issue(title, body, self.login)  # as without push access, the labels are dropped

    def issues_update(self, issue_number, **fields):
        if len(fields.get("body", "")) > 65_536:
            raise Refusal(422, "Validation Failed")
        self.issues[int(issue_number) - 1].update(fields)
        return self.issues[int(issue_number) - 1]

    def issues_list_comments(self, issue_number):
        return [comment for comment in self.comments if comment["issue_url"] == issue_number]

    def issues_create_comment(self, issue_number, body):
        return self.add_comment(issue_number, body, self.login)

    def issues_update_comment(self, comment_id, body):
        self.comments[int(comment_id) - 1]["body"] = body
        return self.comments[int(comment_id) - 1]

    def pulls_list(self, head, state="open"):
        return [pull for pull in self.pulls if pull["head"]["label"] == head and state in ("all", pull["state"])]

    def pulls_create(self, title, body, head, base, draft=False):
        label = f"{REPOSITORY.partition('/')[0]}:{head}"
        if self.pulls_list(label):
            raise Refusal(422, f"A pull request already exists for {label}.")
        self.git("show-ref", "--verify", f"refs/heads/{head}", f"refs/heads/{base}")
        issue = self.add_issue(title, body, self.login, pull_request={})
        pull = {name: value for name, value in issue.items() if name != "pull_request"}
        self.pulls.append(pull | {"draft": draft, "head": {"label": label, "ref": head}, "base": {"ref": base}})
        return self.pulls[-1]

    def git_create_blob(self, content, encoding):
        assert encoding == "base64"
        return {"sha": self.git("hash-object", "-w", "--stdin", stdin=base64.b64decode(content))}

    def git_create_tree(self, base_tree, tree):
        self.git("read-tree", base_tree)
        lines = [f"{e['mode']} {e['sha']}\t{e['path']}\0" if e["sha"] else f"0 {'0' * 40}\t{e['path']}\0" for e in tree]
        self.git("update-index", "-z", "--index-info", stdin="".join(lines).encode())
        return {"sha": self.git("write-tree")}

    def git_create_commit(self, message, tree, parents):
        return {"sha": self.git("commit-tree", tree, *(f"-p{parent}" for parent in parents), stdin=message.encode())}

    def git_get_commit(self, commit_sha):
        tree, *parents = self.git("log", "-1", "--format=%T %P", commit_sha, refusal=404).split()
        return {"sha": commit_sha, "tree": {"sha": tree}, "parents": [{"sha": parent} for parent in parents]}

    def git_get_ref(self, ref):
        return {"object": {"sha": self.git("rev-parse", "--verify", f"refs/{ref}", refusal=404)}}

    def git_create_ref(self, ref, sha):
        self.git("update-ref", ref, sha, "")
        return {"ref": ref, "object": {"sha": sha}}
