def only_errors(page, status, ts):
    return (page, ts) if status >= 500 else None
