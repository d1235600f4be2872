//! The value of `partition` or `id`: reading it, and the type and expression that it stands for.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    DeriveInput, Error, Ident, LitInt, LitStr, Member, Path, Result, Token, Type, parenthesized,
    parse::{Parse, ParseStream},
    token,
};

use crate::{
    attribute::{at_end, names_constant},
    fields::{self, Typed},
};

const MOST_PARTS: usize = 6;

const FORMS: &str = "write a field such as `number`, a tuple such as `(day, desc(time))`, `()`, a \
                     text, or a closure such as `|it| -> u32 { it.number / 100 }`";
const DESC: &str = "write `desc(field)`, or `desc((first, second))` for several";
const SPREAD: &str = "write `spread(field, buckets = 16, by = other_field)`";
const CLOSURE: &str = "name the key's type, as in `|it| -> u32 { it.number / 100 }`";

pub(crate) enum Key {
    Field(Member),
    Text(LitStr),
    Tuple(Vec<Key>),
    Desc(Box<Key>),
    Spread { key: Box<Key>, buckets: TokenStream, by: Box<Key> },
    Closure { ty: TokenStream, closure: TokenStream },
}

impl Key {
    pub(crate) fn typed(&self, input: &DeriveInput, library: &Path) -> Result<Typed> {
        let typed = |key: &Self| key.typed(input, library).map(|it| (it.ty, it.value));
        let (ty, value) = match self {
            Self::Field(member) => match (fields::copy_of(input, member), member) {
                (Err(_), Member::Named(name)) if names_constant(name) => text(name),
                (field, _) => return field,
            },
            Self::Text(literal) => text(literal),
            Self::Tuple(parts) => {
                let (types, values): (Vec<_>, Vec<_>) =
                    parts.iter().map(typed).collect::<Result<_>>()?;
                (quote!((#(#types,)*)), quote!((#(#values,)*)))
            }
            Self::Desc(key) => {
                let (ty, value) = typed(key)?;
                (quote!(#library::key::Desc<#ty>), quote!(#library::key::Desc(#value)))
            }
            Self::Spread { key, buckets, by } => {
                let ((ty, value), (by_type, by)) = (typed(key)?, typed(by)?);
                let ty = quote!(#library::key::Spread<#ty, #buckets, #by_type>);
                let value = quote!(<#ty>::new(#value, &#by));
                (ty, value)
            }
            Self::Closure { ty, closure } => {
                let compute = Ident::new("compute", Span::mixed_site());
                let value = quote!({
                    let #compute: fn(&Self) -> #ty = #closure;
                    #compute(self)
                });
                (ty.clone(), value)
            }
        };
        Ok(Typed { ty, value })
    }

    /// The fields, texts and closures that this key is made from.
    pub(crate) fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Tuple(parts) => parts.iter().flat_map(Self::leaves).collect(),
            Self::Desc(key) => key.leaves(),
            Self::Spread { key, by, .. } => [key.leaves(), by.leaves()].concat(),
            Self::Field(_) | Self::Text(_) | Self::Closure { .. } => vec![self],
        }
    }
}

fn text(text: &impl ToTokens) -> (TokenStream, TokenStream) {
    (quote!(::std::string::String), quote!(<str as ::std::borrow::ToOwned>::to_owned(#text)))
}

impl Parse for Key {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let start = input.span();
        let key = if input.peek(token::Paren) {
            tuple(input)?
        } else if input.peek(Token![|]) {
            closure(input)?
        } else if input.peek(LitStr) {
            Self::Text(input.parse()?)
        } else if input.peek(Ident) && input.peek2(token::Paren) {
            call(input)?
        } else {
            Self::Field(input.parse().map_err(|_| Error::new(start, FORMS))?)
        };
        // A name that follows is the next setting, and whoever reads that asks for the comma.
        let is_whole = at_end(input) || input.peek(Ident) && input.peek2(Token![=]);
        if is_whole { Ok(key) } else { Err(Error::new(start, FORMS)) }
    }
}

fn tuple(input: ParseStream<'_>) -> Result<Key> {
    let inner;
    let span = parenthesized!(inner in input).span.join();
    let parts = inner.parse_terminated(Key::parse, Token![,])?;
    if parts.len() > MOST_PARTS {
        let message = "a tuple has at most six parts; nest them, as in `((a, b), c, d, e, f, g)`";
        return Err(Error::new(span, message));
    }
    let is_tuple = parts.len() != 1 || parts.trailing_punct();
    let mut parts: Vec<_> = parts.into_iter().collect();
    Ok(if is_tuple { Key::Tuple(parts) } else { parts.remove(0) })
}

fn call(input: ParseStream<'_>) -> Result<Key> {
    let function: Ident = input.parse()?;
    let inner;
    parenthesized!(inner in input);
    let misused = |usage: &str| Error::new(function.span(), usage);
    let (key, usage) = match function.to_string().as_str() {
        "desc" if inner.is_empty() => return Err(misused(DESC)),
        "desc" => (Key::Desc(inner.parse()?), DESC),
        "spread" if inner.is_empty() => return Err(misused(SPREAD)),
        "spread" => {
            let key = inner.parse()?;
            argument(&inner, "buckets").ok_or_else(|| misused(SPREAD))?;
            let buckets = buckets(&inner)?;
            argument(&inner, "by").ok_or_else(|| misused(SPREAD))?;
            (Key::Spread { key, buckets, by: inner.parse()? }, SPREAD)
        }
        other => {
            return Err(misused(&format!(
                "there is no `{other}(..)`; write `desc(..)`, `spread(..)`, or a closure such as \
                 `|it| -> u32 {{ it.number / 100 }}`"
            )));
        }
    };
    inner.parse::<Option<Token![,]>>()?;
    if inner.is_empty() { Ok(key) } else { Err(misused(usage)) }
}

/// Reads `, name =`.
fn argument(input: ParseStream<'_>, name: &str) -> Option<()> {
    input.parse::<Token![,]>().ok()?;
    input.parse::<Ident>().ok().filter(|found| found == name)?;
    input.parse::<Token![=]>().ok().map(drop)
}

fn buckets(input: ParseStream<'_>) -> Result<TokenStream> {
    let span = input.span();
    let refusal = || Error::new(span, "write 1 to 65535 buckets, or the name of a `u16` constant");
    if input.peek(LitInt) {
        let count: LitInt = input.parse()?;
        return match count.base10_parse::<u16>() {
            Ok(1..) => Ok(count.into_token_stream()),
            _ => Err(refusal()),
        };
    }
    let constant: Path = input.parse().map_err(|_| refusal())?;
    Ok(quote_spanned!(span=> { #constant }))
}

/// Only the return type is read. The rest is passed on as it is, for the compiler to judge.
fn closure(input: ParseStream<'_>) -> Result<Key> {
    let open: Token![|] = input.parse()?;
    let refusal = || Error::new_spanned(open, CLOSURE);
    let mut parameter = TokenStream::new();
    while !input.peek(Token![|]) {
        parameter.extend([input.parse::<TokenTree>().map_err(|_| refusal())?]);
    }
    let close: Token![|] = input.parse()?;
    let arrow: Token![->] = input.parse().map_err(|_| refusal())?;
    let ty: Type = input.parse()?;
    let body = input.parse::<Group>().ok().filter(|it| it.delimiter() == Delimiter::Brace);
    let body = body.filter(|_| !parameter.is_empty()).ok_or_else(refusal)?;
    let closure = quote!(#open #parameter #close #arrow #ty #body);
    Ok(Key::Closure { ty: ty.into_token_stream(), closure })
}
