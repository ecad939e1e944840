"""Greetings, the stores, and whatever belongs to no other flow."""

from ..flow import Flow

STORES = {
    "downtown": {"status": "open", "address": "12 Market Street", "hours": "9:00 to 19:00"},
    "airport": {"status": "open", "address": "Terminal 2", "hours": "6:00 to 22:00"},
    "riverside": {"status": "closed_for_works", "nearest": "Downtown"},
}


def find_store(branch):
    return STORES[branch]


FLOW = Flow("general", tools=(find_store,), widgets={("find_store", "open"): "store_map"})
