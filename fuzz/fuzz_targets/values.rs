//! Any cell as each type: what is read prints as text that reads back the same.

#![no_main]

use jiff::tz::TimeZone;
use joinflow::data::{
    Cell, Column, Decimal, Failures, Specials, Style, TextBuilder, TimeFormat, Type,
};

const STYLES: [Style; 4] = [Style::Plain, Style::DecimalComma, Style::DayFirst, Style::MonthFirst];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, bytes @ ..] = data else { return };
    let cell = Cell { bytes, style: STYLES[usize::from(choice % 4)] };
    let mut builder = TextBuilder::default();
    builder.push_cell(Some(cell));
    let column = Column::Text(builder.finish(Specials::NONE));
    for ty in Type::ALL {
        let printed = print_as(&column, ty);
        let again = print_as(&Column::Text([printed.as_ref()].into_iter().collect()), ty);
        assert_eq!(printed, again, "{ty:?}");
    }
    // A column has a faster path than a cell.
    let alone = Decimal::parse(cell).map(|number| number.to_string().into_bytes());
    assert_eq!(print_as(&column, Type::Decimal), alone);

    if let Ok(Some((format, text))) = str::from_utf8(bytes).map(|text| text.split_once('\n'))
        && let Ok(format) = TimeFormat::new(format)
    {
        format.date(Cell::plain(text.as_bytes()));
        format.timestamp(Cell::plain(text.as_bytes()), &TimeZone::UTC);
    }
});

fn print_as(column: &Column, ty: Type) -> Option<Vec<u8>> {
    let typed = column.cast(ty, &TimeZone::UTC, &mut Failures::default());
    typed.to_text(1).get(0).map(<[u8]>::to_vec)
}
