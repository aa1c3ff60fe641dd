"""The maps and filters of the Nexmark queries."""


def in_euros(auction, bidder, price, date_time, extra):
    return auction, bidder, price * 0.908, date_time, extra


def watched(auction, price):
    return (auction, price) if auction % 123 == 0 else None


def in_category(id, seller, category):
    return (id, seller) if category == 10 else None


def local(id, name, city, state):
    return (id, name, city, state) if state in ("or", "id", "ca") else None
