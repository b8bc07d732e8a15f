"""What counts as a secret, and what is left of a command without its secrets."""

import pytest

from opcert.specs.masking import MASK, Secrets, masked


@pytest.mark.parametrize(
    "word",
    [
        "api-key=@@",
        "--option=DB_PASS=@@",
        "--option=Set-Cookie=@@",
        "url=https://@@@rig/jobs",
        "url=https://rig/jobs?n=1&access_token=@@&m=2",
        "dsn=host=rig;password=@@;port=22",
        'config={"n": 1, "secret": "@@"}',
        "exec:run --token @@ lib.so",
        "exec:run --auth-token=@@ lib.so",
        "exec:env PASSWORD=@@ ./run '/a b/lib.so'",
        "exec:sshpass -p @@ ssh -p 2222 board",
        "exec:/usr/bin/sshpass -v -p@@ ssh -p2222 board",
        "exec:ssh board 'cd /k && TOKEN=@@ ./run'",
        "exec:ssh board './run --key @@' 'lib one.so'",
        "exec:curl -H 'Authorization: @@' -u me:@@ rig",
        "exec:run --token @@ 'never closed",
    ],
)
def test_only_the_secret_is_masked(word):
    secrets = Secrets({})
    assert secrets.mask(word.replace("@@", "sesame42", 2)) == word.replace("@@", MASK, 2)
    assert secrets.hide("refused sesame42.") == f"refused {MASK}."
    assert masked(word.replace("@@", MASK, 2)) == word.replace("@@", MASK, 2)


@pytest.mark.parametrize(
    "word",
    [
        "token_kernels.py:Npu",
        "npu:0",
        "bypass=cache",
        'exec:ssh -p 2222 -o StrictHostKeyChecking=no me@board ./run  "a b"',
        "exec:docker run -u 1000:1000 image --no-auth lib.so",
    ],
)
def test_other_words_stay_as_they_were_typed(word):
    assert masked(word) == word


@pytest.mark.parametrize(
    ("value", "echo", "hidden"),
    [
        ("Bearer abc.def", "bad token abc.def", f"bad token {MASK}"),
        ("a\\b c", "{'token': 'a\\\\b c'}", f"{{'token': '{MASK}'}}"),
        ("p@ss/w", "GET /?t=p%40ss%2Fw", f"GET /?t={MASK}"),
        ("abc", "abc is not abcd", f"{MASK} is not abcd"),
        ("7", "rank 7", "rank 7"),
    ],
)
def test_an_echo_is_hidden_however_it_is_spelt(value, echo, hidden):
    assert Secrets({"token": value}).hide(echo) == hidden
