use table_patterns::{Entity, Error, ErrorKind};

#[derive(Clone, serde::Serialize, serde::Deserialize, Entity)]
#[entity(kind = "product", partition = shop, id = sku)]
struct Product { shop: String, sku: String, stock: u32 }

#[tokio::main]
async fn main() -> table_patterns::Result<()> {
    let store = table_patterns::open("memory://").await?;
    let products = store.collection::<Product>("shop").open().await?;
    products.insert(&Product { shop: "north".into(), sku: "cup".into(), stock: 3 }).await?;

    // `get` gives a held entity, which remembers its version. `save` fails if that has changed.
    if let Some(mut cup) = products.get(("north", "cup")).await? {
        cup.stock = 4;
        products.save(&mut cup).await?;
    }

    // A closure runs again if another writer comes between, so no update is lost. It can also refuse.
    let take_five = products.try_update(("north", "cup"), |cup| {
        cup.stock = cup.stock.checked_sub(5).ok_or(Error::rejected("not enough in stock"))?;
        Ok(())
    });
    assert!(take_five.await.is_err_and(|error| error.kind() == ErrorKind::Rejected));
    Ok(())
}
