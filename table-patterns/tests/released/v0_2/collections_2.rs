use table_patterns::{Entity, Index};

#[derive(Clone, serde::Serialize, serde::Deserialize, Entity)]
#[entity(kind = "product", partition = shop, id = sku)]
struct Product { shop: String, sku: String, colour: String }

#[tokio::main]
async fn main() -> table_patterns::Result<()> {
    let store = table_patterns::open("memory://").await?;
    let mut shop = store.collection::<Product>("shop");
    let by_colour = shop.add(Index::global("colour", |product: &Product| product.colour.clone()));
    let products = shop.open().await?;

    products.insert(&Product { shop: "north".into(), sku: "cup".into(), colour: "red".into() }).await?;
    assert_eq!(by_colour.find("red").await?[0].sku, "cup");
    Ok(())
}
