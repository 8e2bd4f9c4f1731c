"""Answers of the kinds that scorers stumble on, each with a target that it may or may not meet."""

NUMBERS = [
    *("42", "-42", "142", "42.0", "4.2", ".5", "0.5", "1,000", "1000", "1e3", "0", "-0", "007"),
    *("3.14159", "3.141592", "123456", "123457", "60%", "$20", "20", "+42"),
]
ODD_NUMBERS = ["1'000", "--42", "\u221242", "\uff14\uff12", "\u00bd", "\u56db\u5341\u4e8c", "1e999"]
WORDS = ["Paris", "paris", "the Paris", "A", "yes", "No", "New-York", "Stra\u00dfe", "STRASSE"]
ODD_WORDS = ["\u0130zmir", "caf\u00e9", "cafe\u0301", "\U0001f600", "nan", "inf", "1.2.3", "-", "e"]
DRESSES = [
    *("{}", "{}", "{}", "{}.", "({})", "**{}**", " {} ", "{}!", '"{}"', "\\${}", "{}\n", "{},"),
    *("f({})", "[{}]", "<{}", "{}'s", "{}\u3002", "{}\u00a0", "_{}_", "{}-{}"),
]
LEADS = ["", "", "It is ", "ANSWER: ", "So 3 + 4 = 7.\n#### ", "The answer is ", "a\tb\r\n"]
TAILS = ["", "", "", "", " apples", "\nOr 17", ", I think."]


def token(random):
    kinds = [NUMBERS, WORDS, ODD_NUMBERS, ODD_WORDS]
    return random.choice(random.choices(kinds, [10, 6, 1, 1])[0])


def answer_and_targets(random):
    targets = [token(random) for _ in range(random.choice([1, 1, 1, 2]))]
    said = random.choice(targets) if random.random() < 0.6 else token(random)
    said = random.choice([said, said, said.upper()])
    dressed = random.choice(DRESSES).replace("{}", said)
    return random.choice(LEADS) + dressed + random.choice(TAILS), targets


def chosen(random):
    labels = random.choice(
        [*"AAABBBCbE", "A, B", "A,B", "B, A", "AB", "A and B", "A/B", "A, A", ""]
    )
    forms = ["ANSWER: {}"] * 8 + ["Answer:{}", "**ANSWER: {}**", "ANSWER: ({})", "ANSWER: ${}$"]
    forms += ["ANSWER: {}.", "So, answer: {}", "**ANSWER:** {}", "ANSWER:\n{}", "{}", "ANSWER: {})"]
    leads = ["", "", "Let me think.\n", "ANSWER: C\n", "The answer: B, or\n", "**Hm\n", "$5 and "]
    tails = ["", "", "", "\n", "\nThat is all.", " because", "\r\n", "\n$", "**"]
    return random.choice(leads) + random.choice(forms).format(labels) + random.choice(tails)
