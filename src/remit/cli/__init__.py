"""Arguments in, text out."""


def main() -> None:
    from remit.cli.collector import collect_seldom
    from remit.cli.encoding import restart_in_utf8

    restart_in_utf8()
    collect_seldom()

    from remit.cli.app import run_app

    run_app()
