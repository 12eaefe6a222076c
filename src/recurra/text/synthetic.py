"""A synthetic travel corpus, generated from templates, for the demo, the tests and the docs.

The same cities are origins and destinations, so only the words around one tell which it is.
"""

import random
import string

from recurra.text.example import Example

_CITIES = [
    "Taipei", "Oslo", "Lima", "Tokyo", "Boston", "Cairo", "Lisbon", "Nairobi", "Seoul", "Sydney", "Denver",
    "Madrid", "Hanoi", "Dublin", "Quito", "Vienna", "Mumbai", "Toronto", "Accra", "Warsaw", "New York",
    "Hong Kong", "San Francisco", "Buenos Aires", "Cape Town", "Kuala Lumpur", "Rio de Janeiro",
]  # fmt: skip
_MONTHS = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October",
    "November", "December",
]  # fmt: skip
_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_OPENINGS = ["", "", "", "please ", "I want to ", "I'd like to ", "we need to ", "can I "]

# A template that starts with "+" may take one of the openings.
_TEMPLATES = {
    "book_flight": [
        "+arrive {destination} on {date}",
        "+leave {origin} on {date}",
        "+arrive in {destination} on {date} at {time}",
        "+leave {origin} on {date} at {time}",
        "+arrive {destination} by {time}",
        "+depart {origin} after {time}",
        "+fly from {origin} to {destination} on {date}",
        "+fly to {destination} from {origin}",
        "+leave {origin} and arrive {destination} on {date}",
        "+arrive {destination} on {date} and leave {origin} at {time}",
        "+book a flight to {destination} for {date}",
        "+get a ticket out of {origin} on {date}",
        "{destination} is where I am going on {date}",
        "{origin} is where I am starting on {date}",
    ],
    "ask_fare": [
        "how much is a ticket from {origin} to {destination}?",
        "what does it cost to fly to {destination} on {date}?",
        "what's the cheapest fare out of {origin}?",
        "+see prices to {destination} from {origin}",
    ],
    "cancel_flight": [
        "+cancel my flight to {destination}",
        "+cancel the trip from {origin} on {date}",
        "+get a refund for the {time} flight to {destination}",
    ],
    "book_hotel": [
        "+book a hotel in {city} for {date}",
        "+find a room in {city}",
        "+stay in {city} on {date}",
    ],
    "ask_weather": [
        "what's the weather in {city} on {date}?",
        "will it rain in {city} at {time}?",
        "is it cold in {city}?",
    ],
}


def _value(label: str, rng: random.Random) -> str:
    if label == "time":
        hour, half = rng.randint(1, 12), rng.choice(["am", "pm"])
        return rng.choice([f"{hour} {half}", f"{hour}:{rng.choice([15, 30, 45])} {half}", "noon"])
    if label == "date":
        day = rng.randint(1, 28)
        ending = "th" if 10 < day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
        month, weekday = rng.choice(_MONTHS), rng.choice(_DAYS)
        return rng.choice([f"{month} {day}{ending}", f"{month} {day}{ending}", f"{month} {day}", weekday])
    return rng.choice(_CITIES)


def travel_corpus(sentences: int = 1000, seed: int = 0) -> list[Example]:
    """Synthetic requests with five intents and the labels origin, destination, city, date and time."""
    rng = random.Random(seed)
    templates = [(intent, template) for intent, group in _TEMPLATES.items() for template in group]
    examples = []
    for intent, template in rng.choices(templates, k=sentences):
        text = rng.choice(_OPENINGS) if template.startswith("+") else ""
        spans = []
        for words, label, _, _ in string.Formatter().parse(template.removeprefix("+")):
            text += words
            if label:
                start, text = len(text), text + _value(label, rng)
                spans.append((start, len(text), label))
        examples.append(Example.from_text(text, spans, intent))
    return examples
