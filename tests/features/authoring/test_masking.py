import pytest

from orchestrator.features.authoring.masking import Masker

EMAIL, PHONE = "customer1@example.com", "+1 202-555-0101"


@pytest.mark.parametrize(
    "number",
    [
        "+1 (415) 555-2671",
        "(415) 555-2671",
        "415.555.2671",
        "1-800-555-0199",
        "+14155552671",
        "+44 (0)20 7946 0958",
        "(+34) 612 345 678",
        "0044 20 7946 0958",
        "020 7946 0958",
        "07700900123",
        "06 12 34 56 78",
        "06.12.34.56.78",
        "+33.6.12.34.56.78",
        "030/12345678",
        "+54 9 11 4567-8901",
        "(11) 91234-5678",
        "98765 43210",
        "+81\u00a03\u20111234\u20115678",
    ],
)
@pytest.mark.parametrize("sentence", ["{}", "It is {}.", "Order A1001 is late, I am on {} today"])
def test_phone_numbers(number, sentence):
    assert Masker().text(sentence.format(number)) == sentence.format(PHONE)


@pytest.mark.parametrize(
    ("typed", "masked"),
    [
        ("Mail ana.o'neil+shop@correo.example.ar.", f"Mail {EMAIL}."),
        ("<JOSÉ@müller.example>", f"<{EMAIL}>"),
        ("/account?mail=ana%40mail.example&x=1", f"/account?mail={EMAIL}&x=1"),
        ("ana [at] mail.example", EMAIL),
        ("call me on 4155552671 at 10:30", f"call me on {PHONE} at 10:30"),
        ("phone: 555-2671", f"phone: {PHONE}"),
        ("我的电话13812345678", f"我的电话{PHONE}"),
        ("I paid $20 415-555-2671", f"I paid $20 {PHONE}"),
        ("415-555-2671 2026-03-01", f"{PHONE} 2026-03-01"),
        ("415-555-2671 415-555-2672", f"{PHONE} +1 202-555-0102"),
        ("415-555-2671/415-555-2672", f"{PHONE}/+1 202-555-0102"),
        ("order 100234 415-555-2671", f"order 100234 {PHONE}"),
        ("020 7946 0958/020 7946 0959", f"{PHONE}/+1 202-555-0102"),
        ("(415-555-2671)", f"({PHONE})"),
        ("a@b.example, A@B.example", f"{EMAIL}, {EMAIL}"),
    ],
)
def test_in_a_sentence(typed, masked):
    assert Masker().text(typed) == masked


@pytest.mark.parametrize(
    "text",
    [
        "$1,299.00 or 1.299,00 € or 125 299 000 pesos or $ 125.299.000",
        "CHF 125 299 000, 125 299 000 zł or ₩125.299.000",
        "199.99 249.99 299.99",
        "order 4155552671, #100234567, order number 0123456789, ORD-2024-000123, A1001",
        "order 123-456-789",
        "112-1234567-1234567",
        "1Z999AA10123456784 and 9400 1000 0000 0000 0000 00",
        "2026-03-01 10:30, 01/03/2026, 01.03.2026 - 05.03.2026, 20260301",
        "call me on 2026-03-01",
        "my phone is the 17 Pro 256, version 17.2.1, 2 @ 3.50, from 192.168.10.20",
        "my phone cost 1299000",
    ],
)
def test_prices_orders_and_dates_stay(text):
    assert Masker().text(text) == text


def test_a_bare_number_is_what_was_asked_for():
    assert Masker().text("4155552671", "What is your phone number?") == PHONE
    assert Masker().text("4155552671", "What is the order number?") == "4155552671"


def test_context_is_masked_at_any_depth_by_its_keys():
    context = {"user": {"phoneNumber": 4155552671, "cc": ["a@b.example"]}, "order_id": 4155550000}
    assert Masker().data(context) == {
        "user": {"phoneNumber": PHONE, "cc": [EMAIL]},
        "order_id": 4155550000,
    }
