"""The text around a number's digits: its sign, and its currency or unit."""

import re
import unicodedata
from typing import NamedTuple

from shiftlab.errors import quote

NO_UNIT = ""
PERCENT = "%"

_ISO_4217_CODES = """
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN
    BZD CAD CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS
    GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW
    KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN
    NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK
    SGD SHP SLE SOS SRD SSP STN SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES
    VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG
"""
_LOCAL_CURRENCIES = "Fr Ft Kč Kr kr lei RM RMB Rp Rs S/ SFr TL zł грн лв руб 元 円 원"
_CURRENCY_NAMES = frozenset(f"{_ISO_4217_CODES} {_LOCAL_CURRENCIES}".split())
_WORD_LIKE_CURRENCIES = {"ALL", "AMD", "BOB", "CUP", "GEL", "MOP", "PEN", "SOS", "TOP"}
_CURRENCY_ALIASES = {"€": "EUR", "£": "GBP", "₹": "INR", "R$": "BRL", "US$": "USD", "zł": "PLN"}

_MEASUREMENT_UNITS = """
    mg g kg t oz lb st gram ton tonne nm µm μm mm cm m km in ft yd mi mile meter metre inch inches
    m² m³ m2 m3 km² ft² sqft sqm ha acre ml cl dl l cc gal ns µs μs ms s sec min h hr hour minute
    second d day wk week mo month yr year km/h kmh kph mph m/s °c °f ℃ ℉ kB KB MB GB TB hz khz mhz
    ghz kw mW MW hp bhp wh kwh mwh cal kcal kj pa kpa hpa bar psi mmhg mg/dl mg/l g/l g/dl mmol/l
    ppm ppb ‰
"""
_MEASUREMENT_NAMES = frozenset(_MEASUREMENT_UNITS.split())
_UNIT = re.compile(r"[%‰°℃℉]|m[23]|°?(?:[^\W\d_]|/)+\.?")
_SIGNS = {"#": 1, "+#": 1, "-#": -1, "#-": -1, "(#)": -1}
_SIGN_CHARACTERS = "+-() "


class Affix(NamedTuple):
    """What the text around a number's digits means.

    Attributes:
        sign: 1 or -1; 0 if the text is no sign, currency or unit.
        unit: As typed, or `NO_UNIT`.
        is_code_like: Whether a whole number with this affix could be a code: CAD101, TOP 10.
    """

    sign: int
    unit: str = NO_UNIT
    is_code_like: bool = False


def parse_affix(template: str) -> Affix:
    """Parse a cell whose digits are replaced by "#". Only a currency or "%" may precede them.

    >>> parse_affix("(R$ #)")[:2], parse_affix("# kg")[:2], parse_affix("SKU #").sign
    ((-1, 'R$'), (1, 'kg'), 0)
    """
    signs = re.sub(r"[^-+()#]", "", template)
    if signs not in _SIGNS:
        return Affix(0)
    before, _, after = template.partition("#")
    prefix = before.strip(_SIGN_CHARACTERS)
    suffix = after.strip(_SIGN_CHARACTERS)
    unit = suffix or prefix
    if prefix and suffix and not (is_currency(prefix) and is_currency(suffix)):
        return Affix(0)
    if unit in (NO_UNIT, PERCENT) or is_currency(unit):
        is_unspaced_name = prefix in _CURRENCY_NAMES and " " not in before
        return Affix(_SIGNS[signs], unit, is_unspaced_name or unit in _WORD_LIKE_CURRENCIES)
    if prefix or signs == "#-" or not _UNIT.fullmatch(unit):  # 12-A is a code, not -12
        return Affix(0)
    return Affix(_SIGNS[signs], unit)


def is_currency(unit: str) -> bool:
    """Whether `unit` is a currency's symbol ($, R$), ISO 4217 code or local abbreviation."""
    return unit.removesuffix(".") in _CURRENCY_NAMES or is_currency_symbol(unit)


def is_currency_symbol(unit: str) -> bool:
    """Whether `unit` is a currency sign, with any capital letters of its country: €, HK$."""
    sign = re.fullmatch(r"[A-Z]{0,3}(.)[A-Z]{0,2}", unit) if not unit.isalpha() else None
    return sign is not None and unicodedata.category(sign[1]) == "Sc"


def is_known_unit(unit: str) -> bool:
    """Whether `unit` is a currency, "%" or a common unit of measurement."""
    return unit == PERCENT or is_currency(unit) or normalize_unit(unit) in _MEASUREMENT_NAMES


def normalize_unit(unit: str) -> str:
    """The key that the spellings of one unit share.

    >>> [normalize_unit(unit) for unit in ("€", "Lbs.", "KG", "ms", "MW")]
    ['EUR', 'lb', 'kg', 'ms', 'MW']
    """
    name = _CURRENCY_ALIASES.get(unit, unit).removesuffix(".")
    if len(name) < 2 or is_currency(name):
        return name
    lower = name.lower()
    singular = lower.removesuffix("s")
    if len(singular) > 1 and singular in _MEASUREMENT_NAMES:
        return singular
    return lower if lower in _MEASUREMENT_NAMES else name


def describe_unit(unit: str) -> str:
    return f"the unit {quote(unit)}" if unit else "no unit"
