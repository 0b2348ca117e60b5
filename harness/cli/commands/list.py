def command() -> None:
    """List the suites, agents, arms, stores and judges."""
    from harness.catalogue import catalogue

    for title, entries in catalogue().items():
        print(title)
        for name, description in entries.items():
            print(f"  {name:<20} {description[:1].upper()}{description[1:].rstrip('.')}")
        print()
