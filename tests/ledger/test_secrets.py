"""Labelled secrets are redacted, and addresses are kept out of events."""

import gzip
import json

import pytest

from evalledger import InputError
from evalledger.domain.redaction import Redactor, has_email_address
from support import logs
from support.cli import fails, ok
from support.cli import text as printed
from support.shared import shared, write_json
from support.simulator import stored_bytes
from support.suites import answers, yes_suite

RANDOM = "Zk3vQ9xT1mB7wLp2"


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("password: {}", "hunter2"),
        ("password: {}\nuser: ann", "swordfish"),
        ("Log in with password: {} and wait.", "Tr0ub4dor&3"),
        ("**Password:** {}", "p@ss(w0rd)!x"),
        ("The password is {}.", "Winter2026!"),
        ("export DB_PASSWORD={} && run", "swordfish"),
        ("DB_PASS={}", "s3cr3t-pw"),
        ("PGPASSWORD='{}' psql", "correct horse battery"),
        ("Server=db;Uid=sa;Pwd={};Encrypt=yes", "letmein"),
        ("mysql --password {} shop", "r00tr00t"),
        ("<password>{}</password>", "hunter22"),
        ("'passphrase' => '{}',", "blue whale"),
        ('{{"password": "{}", "user": "ann"}}', "abc!"),
        ('config["password"] = "{}"', "Password123"),
        ("token={}", RANDOM),
        ("https://example.com/a?token={}&page=2", "ab12cd34"),
        ("SLACK_TOKEN={}", "qwhzkrmtplvx"),
        ("X-Auth-Token: {}", RANDOM),
        ("API key: `{}`", RANDOM),
        ("AccountName=a;AccountKey={};EndpointSuffix=b", "Ab+/" * 21 + "Cd=="),
        ("SharedAccessKey={}", RANDOM * 40),
        ("https://example.com/b?sv=2026&sig={}", "aB3%2Fk9Lm0PqRs%3D"),
        ("STRIPE_KEY={}", RANDOM * 2),
        ("Cookie: sessionid={}; theme=dark", RANDOM),
        ("connect(token=load(password='{}'))", "hunter2"),
    ],
)
def test_a_labelled_secret_goes_whole_and_the_rest_stays(text, secret):
    redact = Redactor().redact
    for wrap in (str, json.dumps, lambda line: f"{'word ' * 50}\n{line}\n"):
        hidden = wrap(text.format("[REDACTED]"))
        assert redact(wrap(text.format(secret))) == hidden == redact(hidden)


def test_a_field_is_a_label():
    fields = {"db_password": "swordfish", "token": RANDOM, "AccountKey": RANDOM}
    assert Redactor().redact(fields) == dict.fromkeys(fields, "[REDACTED]")
    honest = {"token": "running", "password": "Must be longer.", "pass": "partly", "key": RANDOM}
    assert Redactor().redact(honest) == honest


@pytest.mark.parametrize(
    "text",
    [
        "Forgot your password: choose another.",
        "The password is incorrect, or the token is base64-encoded.",
        "password: required",
        "password: ********",
        "DB_PASSWORD=${DB_PASSWORD} API_TOKEN=<your token> PWD=/srv/app1",
        "DB_PASSWORD=your_password_here",
        "def login(user: str, password: str, token: Optional[str] = None):",
        "connect(password=password, token=args.token2, pwd=hashed_value)",
        'password = input("Enter your password: ") + "again"',
        'print("password: " + typed + "!")',
        "if password == 'x' or token == next_token12345:",
        "pad_token=gpt2_tokenizer.eos_token, eos_token='<|endoftext|>'",
        "token = sha256_of_value(text)",
        'CACHE_KEY = "results-2026-01"',
        "First pass: 1234567 rows. The key: 12345678901234.",
    ],
)
def test_prose_and_code_about_secrets_are_left_alone(text):
    assert Redactor().redact(text) == text


@pytest.mark.parametrize("name", ["HumanEval.jsonl.gz", "gsm8k/test.jsonl.gz"])
def test_published_datasets_hold_nothing_to_redact(name):
    lines = gzip.decompress(shared("public-data", name).read_bytes()).decode().splitlines()
    for value in (lines, list(map(json.loads, lines))):
        assert Redactor().redact(value) == value


@pytest.mark.parametrize(
    ("text", "is_address"),
    [
        ("ann@example.com", True),
        ("ticket/Ann.Lee+x@mail.example.co.uk/2", True),
        ("ann@example.com_3", True),
        ("88@163.example", True),
        ("zoë@bücher.example", True),
        ("left-pad@1.3.0-rc.final", False),
        ("logo@2x.png", False),
        ("git@example.com:team/app", False),
        ("pass@10", False),
        ("@types/node.js", False),
    ],
)
def test_what_is_an_email_address(text, is_address):
    assert has_email_address(text) == is_address


ADDRESS = "ann@example.com"


@pytest.mark.parametrize("field", ["id", "team"])
def test_an_address_is_refused_where_it_would_enter_events(ledger, field):
    case = {"id": "1", "question": "q", "team": "north", field: ADDRESS}
    suite = yes_suite([case], slices=["team"])
    responses = [{"case": case["id"], "output": "yes"}]
    with pytest.raises(InputError, match="of case 1 holds an email address"):
        ledger.run(suite, responses=responses, model="m")
    with pytest.raises(InputError, match="email address"), ledger.record(suite, model="m"):
        pass
    assert ADDRESS.encode() not in stored_bytes(".evalledger")

    ledger.run(suite, responses=responses, model="m", test_data=True)
    assert ledger.replay("latest").level == "rederived"


def test_an_address_may_stand_in_a_field_that_can_be_erased(ledger, tmp_path):
    ok("pin", write_json(tmp_path / "a.json", [{"id": "1", "customer": ADDRESS}]))
    fails(2, "ADDRESS_IN_NAME", "pin", write_json(tmp_path / "b.json", [{"id": ADDRESS}]))


def test_an_imported_sample_is_not_named_by_an_address(ledger, tmp_path):
    log = logs.inspect_log([logs.sample(ADDRESS, 1)], logs.entry(accuracy=1))
    path = write_json(tmp_path / "log.json", log)
    fails(2, "ADDRESS_IN_NAME", "import", path)
    assert ADDRESS.encode() not in stored_bytes(".evalledger")
    assert len(ok("import", path, "--test-data")["added"]) == 1


@pytest.mark.parametrize(("command", "out"), [("export", "a.zip"), ("report", "a.html")])
def test_what_cannot_be_withheld_is_named(ledger, command, out):
    ledger.run(yes_suite(1), responses=answers("yes"), model="m")
    said = printed(command, "latest", "--out", out).stdout
    assert "case IDs, slice values, class names, the constants in checks" in said
    assert "labels, tags, subjects" in said
