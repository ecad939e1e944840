"""Workbooks for tests, written by a library that the product does not use."""

import io

import openpyxl


def workbook(sheets, merged=(), hidden=()):
    """The bytes of an .xlsx file with these rows, or with a sheet for each name in a map."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in (sheets if isinstance(sheets, dict) else {"Sheet1": sheets}).items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()
