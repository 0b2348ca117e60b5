def format_amount(cents):
    return f"€{cents // 100:,}.{cents % 100:02}"
